import { execFileSync, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "../ports.mjs";
import { natsProcess } from "./binary.mjs";

export interface NatsServer {
  url: string;
  /** Settings for the `nats` key, in a namespace that nothing else has. */
  fresh(): { url: string; namespace: string };
  /** SIGKILL. `start` brings it back on the same port, with the same data. */
  kill(): Promise<void>;
  start(): Promise<void>;
  signal(name: "SIGSTOP" | "SIGCONT"): void;
  stop(): Promise<void>;
}

export interface ServerOptions {
  jetstream?: boolean;
  /** Lines of the server's config file, and files that these name. */
  config?: string;
  files?: string[];
}

type Runner = Pick<NatsServer, "kill" | "start" | "signal"> & { remove?(): Promise<unknown> };

/** A real server on loopback: in a container where Docker runs, else as a local process. It never skips. */
export async function startNats({
  jetstream = true,
  config = "",
  files = [],
}: ServerOptions = {}): Promise<NatsServer> {
  const dir = mkdtempSync(join(tmpdir(), "conclave-nats-"));
  const [port, file] = [await freePort(), join(dir, "nats.conf")];
  writeFileSync(file, `port: ${port}\n${config}\n`);
  const args = (data: string) => ["--config", file, ...(jetstream ? ["--jetstream", "--store_dir", data] : [])];

  const hasDocker =
    !process.env.CONCLAVE_TEST_NATS && spawnSync("docker", ["info"], { stdio: "ignore", timeout: 10_000 }).status === 0;
  const runner: Runner = hasDocker
    ? await startContainer(args("/data"), port, [file, ...files])
    : natsProcess([...args(dir), "--addr", "127.0.0.1"]);
  if (!hasDocker) await runner.start();

  const url = `nats://127.0.0.1:${port}`;
  return {
    url,
    fresh: () => ({ url, namespace: `test-${randomUUID().slice(0, 8)}` }),
    kill: runner.kill,
    start: runner.start,
    signal: runner.signal,
    async stop() {
      await (runner.remove ?? runner.kill)();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

async function startContainer(args: string[], port: number, files: string[]): Promise<Runner> {
  const { GenericContainer, Wait } = await import("testcontainers");
  const container = await new GenericContainer("nats:2.11-alpine")
    .withCopyFilesToContainer(files.map((source) => ({ source, target: source })))
    .withCommand(args)
    .withExposedPorts({ container: port, host: port })
    .withWaitStrategy(Wait.forLogMessage(/Server is ready/))
    .start();
  return {
    kill: async () => void execFileSync("docker", ["kill", container.getId()]),
    start: () => container.restart(),
    signal: (name) => void execFileSync("docker", [name === "SIGSTOP" ? "pause" : "unpause", container.getId()]),
    remove: () => container.stop(),
  };
}
