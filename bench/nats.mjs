import { startProgram } from "./children.mjs";

/** Starts a server with JetStream, which keeps its data in `dir`. `nats-server` must be on PATH. */
export async function startNats(dir) {
  const args = ["-a", "127.0.0.1", "-p", "-1", "-js", "-sd", dir];
  const { match, stop } = await startProgram("nats-server", args, /client connections on (\S+).*Server is ready/s);
  return { natsUrl: `nats://${match[1]}`, stop };
}
