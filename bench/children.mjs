import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { poster } from "./http-client.mjs";

export const local = (path) => fileURLToPath(new URL(path, import.meta.url));

/** Starts a program, and resolves once it has printed a match for `ready`. */
export function startProgram(command, args, ready, options = {}) {
  const child = spawn(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  const stop = () => child.kill() && exited;
  process.once("exit", () => child.kill("SIGKILL"));
  return new Promise((resolve, reject) => {
    let output = "";
    const read = (text) => {
      output += text;
      const match = output.match(ready);
      if (match) resolve({ match, stop, pid: child.pid });
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    exited.then(() => reject(new Error(`${command} ended before it was ready:\n${output}`)), reject);
  });
}

/** Starts a Node program that prints its address, and gives a contender that `ask`s it with requests to `path`. */
export async function startServer(args, path, ask) {
  const { match, stop } = await startProgram(process.execPath, args, /http:\/\/127\.0\.0\.1:\d+/);
  const post = poster(match[0] + path);
  return Object.assign((input) => ask(post, input), { close: stop });
}
