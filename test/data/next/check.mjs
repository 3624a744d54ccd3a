// Checks a built Next.js app in the working directory: its route must serve a run that uses a store's thread and a sandbox.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";

const next = spawn(process.execPath, ["node_modules/next/dist/bin/next", "start", "-H", "127.0.0.1", "-p", "0"], {
  stdio: ["ignore", "pipe", "inherit"],
  timeout: 60_000,
});
try {
  const url = await new Promise((resolve, reject) => {
    let printed = "";
    next.once("exit", () => reject(new Error(`next ended: ${printed}`)));
    next.stdout.on("data", (text) => {
      printed += text;
      if (printed.includes("Ready")) resolve(printed.match(/http:\/\/127[\d.:]+/)[0]);
    });
  });
  const send = (path, cookie, body) =>
    fetch(`${url}/api/desk/v1${path}`, {
      method: body ? "POST" : "GET",
      headers: { "content-type": "application/json", cookie },
      body: JSON.stringify(body),
    });
  const stream = await send("/runs", "user=ada", { input: "hi", conversation: "c", mode: "stream" });
  assert.match(await stream.text(), /event: result\n.*"Hello, ada"/);
  const statuses = ["user=ada", "user=bob", ""].map(async (cookie) => (await send("/conversations/c", cookie)).status);
  assert.deepEqual(await Promise.all(statuses), [200, 404, 401]);
  console.log("Next.js serves the handler");
} finally {
  next.kill("SIGKILL");
}
