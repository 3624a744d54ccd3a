import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { Sandbox } from "#workers/sandbox/index.js";
import { landlockVersion } from "#workers/sandbox/linux/landlock.js";
import { project } from "../support.js";
import { actions, startPlugins, turnstile } from "./support.js";

const CODE = actions(
  `connect: (_, to) => connect(to), listen: (_, at) => listen(at),
   read: (_, path) => fs.readFileSync(path, "utf8"), user: () => os.userInfo().uid,
   temporary: () => fs.mkdtempSync("/tmp/refused-"), chmod() { fs.writeFileSync("out/a", ""); fs.chmodSync("out/a", 0o600); },
   program: () => execFileSync("true"),
   sqlite: () => void createRequire(import.meta.url)("node:sqlite"),
   copiesCode: (_, to) => connect(to).catch((cause) => { throw Object.assign(new Error("failed", { cause }), { code: cause.code }); }),
   keepsDetail: (_, to) => connect(to).catch((detail) => { throw Object.assign(new Error("failed"), { detail }); }),
   async dropsCause(ctx, to) { await connect(to).catch(() => {}); await ctx.ask("wait", null); throw new Error("gave up"); },
   keepsMessage(_, path) { try { fs.readFileSync(path); } catch ({ message }) { throw new Error("no settings: " + message); } },
   async fail(ctx, message) { await ctx.ask("wait", null); throw new Error(message); }`,
  `import { execFileSync } from "node:child_process"; import fs from "node:fs"; import { createRequire } from "node:module";
   import net from "node:net"; import os from "node:os";
   const connect = (to) => new Promise((resolve, reject) => net.connect(to, function () { this.destroy(); resolve(); }).on("error", reject));
   const listen = (at) => new Promise((resolve, reject) => net.createServer().on("error", reject).listen(at, function () { this.close(); resolve(); }));`,
);
const FILES = { "p.js": CODE, "data/a.txt": "A", "private/b.txt": "B", "run/.keep": "" };

async function attempt(dir: string, permissions: object, input: unknown, entry: object = { use: "./p.js" }) {
  const { app, run } = await startPlugins(dir, { p: { ...entry, permissions } });
  const result = await run("p", input);
  await app.close();
  return result;
}

/** The grants that an error tells the user to set. */
const adviceIn = ({ error }: any): object => parse(/set permissions: (\{.*?\})/.exec(error.message)?.[1] ?? "{}");

async function serve(where: string | number = 0) {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(typeof where === "string" ? { path: where } : { port: 0, host: "127.0.0.1" }), "listening");
  onTestFinished(() => void server.close());
  return { host: "127.0.0.1", port: (server.address() as any).port };
}

const sandboxes: string[] = [];
for (const name of process.platform === "linux" ? ["bubblewrap", "unshare", "landlock"] : []) {
  vi.stubEnv("CONCLAVE_SANDBOX", name);
  if ((await new Sandbox().detect()).name) sandboxes.push(name);
}
vi.unstubAllEnvs();
const isOldLandlock = sandboxes.includes("landlock") && (await landlockVersion()) < 9;

afterEach(() => void vi.unstubAllEnvs());

describe.each(sandboxes)("under %s", (sandbox) => {
  const lacksUnix = sandbox === "landlock" && isOldLandlock;
  beforeEach(() => void vi.stubEnv("CONCLAVE_SANDBOX", sandbox));

  test.each(["connect", "listen"])("a refusal to %s on a Unix socket gives the whole fix", async (action) => {
    const dir = project(FILES);
    if (action === "connect") await serve(join(dir, "run/db.sock"));
    const input = [action, join(dir, "run/db.sock")];
    for (const permissions of [{}, { network: true }]) {
      const refused = await attempt(dir, permissions, input);
      expect(refused.error.code).toBe("PERMISSION_DENIED");
      if (lacksUnix) expect(refused.error.message).toMatch(/db\.sock.*Landlock.*Use TCP.*unset CONCLAVE_SANDBOX/);
      else expect(await attempt(dir, adviceIn(refused), input)).toMatchObject({ ok: true });
    }
  });

  test.skipIf(lacksUnix)("a missing socket below a granted path is not blamed on the sandbox", async () => {
    const { error } = await attempt(project(FILES), { network: true, read: ["./run"] }, ["connect", "run/db.sock"]);
    expect(error).toMatchObject({ code: "PLUGIN_FAILED", message: "connect ENOENT run/db.sock" });
  });

  test("a link out of a granted folder names its target, and a missing file is only missing", async () => {
    const dir = project(FILES);
    symlinkSync("../private/b.txt", join(dir, "data/link"));
    const refused = await attempt(dir, { read: ["./data"] }, ["read", "data/link"]);
    expect(adviceIn(refused)).toEqual({ read: ["./private/b.txt"] });
    const { error } = await attempt(dir, { read: ["./data"] }, ["read", "data/absent"]);
    expect(error).toMatchObject({ code: "PLUGIN_FAILED", message: expect.stringMatching(/^ENOENT.*'$/) });
    // The plugin could have made a link in a folder that it writes.
    const writer = await attempt(dir, { read: ["./data"], write: ["./data"] }, ["read", "data/link"]);
    expect(writer.error.message).not.toContain("b.txt");
  });

  test("looking up the user names the file that it needs", async () => {
    const dir = project(FILES);
    expect(await attempt(dir, adviceIn(await attempt(dir, {}, "user")), "user")).toMatchObject({ ok: true });
  });

  test("a command's failure gives advice that suits what it was refused", async () => {
    vi.stubEnv("SHOP_KEY", "secret");
    const dir = project(FILES);
    const { port } = await serve();
    const run = (command: string, args: string[], permissions = {}) =>
      attempt(dir, permissions, "", { use: "command", config: { command, args } });
    const sh = async (script: string, permissions = {}) =>
      (await run("sh", ["-c", script], permissions)).error?.message;
    expect(await sh("echo > private/c.txt")).toContain("write: [");
    expect(await sh("set -u; echo $SHOP_KEY")).toContain("env: [SHOP_KEY]");
    expect(await sh("echo SHOP_KEY is wrong >&2; false", { env: ["SHOP_KEY"] })).not.toContain("permissions");
    expect(await sh("cat absent", { spawn: true })).not.toContain("permissions");

    const connect = (to: object) => ["-e", `net.connect(${JSON.stringify(to)}).on("connect", process.exit)`];
    const tcp = await run(process.execPath, connect({ host: "127.0.0.1", port }));
    expect(tcp.error.message).toContain(sandbox === "landlock" ? "{ network: true }" : "{ network: [");
    await serve(join(dir, "run/db.sock"));
    const unix = await run(process.execPath, connect({ path: "run/db.sock" }), { network: true });
    expect(unix.error.message).toContain(lacksUnix ? "Landlock sandbox allows no Unix sockets" : "read: [");
  });

  test.runIf(sandbox === "landlock")("a refused change of mode names Landlock", async () => {
    const dir = project(FILES);
    const chmod = { use: "command", config: { command: "chmod", args: ["700", "out"] } };
    for (const { error } of [
      await attempt(dir, { write: ["./out"] }, "", chmod),
      await attempt(dir, { write: ["./out"], addons: true }, "chmod"),
    ]) {
      expect(error.message).toMatch(/under Landlock.*mode/);
    }
  });
});

test.each(["copiesCode", "keepsDetail"])("a refused host is found in a library's error that %s", async (action) => {
  const to = await serve();
  const refused = await attempt(project(FILES), { network: ["127.0.0.1:1"] }, [action, to]);
  expect(refused.error.code).toBe("PERMISSION_DENIED");
  expect(adviceIn(refused)).toEqual({ network: [`127.0.0.1:${to.port}`] });
});

test("an error that dropped its cause keeps its code and text, and is followed by the refusal", async () => {
  const to = await serve();
  const { run } = await startPlugins(FILES, { p: "./p.js" });
  const dropped = await run("p", ["dropsCause", to]);
  expect(dropped.error).toMatchObject({ code: "PLUGIN_FAILED", message: expect.stringMatching(/^gave up\n/) });
  expect(adviceIn(dropped)).toEqual({ network: [`127.0.0.1:${to.port}`] });
  expect((await run("p", ["fail", "no such order"])).error.message).toBe("no such order");
  expect((await run("p", ["keepsMessage", "private/b.txt"])).error.message).toMatch(/^no settings.*\n.*read: \[/);
});

test("one call's refusal is not shown in the error of another", async () => {
  const wait = turnstile();
  const { run } = await startPlugins(FILES, {
    p: { use: "./p.js", permissions: { call: ["wait"] } },
    wait: wait.plugin,
  });
  const first = run("p", ["fail", "no such order"]);
  await wait.reached(1);
  const second = run("p", ["dropsCause", await serve()]);
  await wait.reached(2);
  wait.open();
  expect((await first).error.message).toBe("no such order");
  await second;
});

test("a package that hides why its addon did not load still leads to `addons`", async () => {
  const files = {
    "p.js": 'import images from "images"; export default () => images;',
    "node_modules/images/package.json": "{}",
    "node_modules/images/index.js": 'try { require("./a.node"); } catch { throw new Error("reinstall this package"); }',
    "node_modules/images/a.node": "",
  };
  const { run } = await startPlugins(files, { p: "./p.js" });
  expect(adviceIn(await run("p"))).toEqual({ addons: true });
});

test("a refusal says what was tried, and a way that gives away less", async () => {
  const { run } = await startPlugins(FILES, { p: "./p.js" });
  const messageOf = async (input: unknown) => (await run("p", input)).error.message;
  expect(await messageOf(["listen", 8080])).toContain("may not listen on localhost:8080");
  expect(await messageOf("temporary")).toMatch(/write: \["\/tmp"\].*os\.tmpdir\(\)/);
  expect(await messageOf("program")).toMatch(/may not start a program.*`command`/);
  if (process.allowedNodeEnvironmentFlags.has("--no-experimental-sqlite")) {
    expect(await messageOf("sqlite")).toMatch(/may not use node:sqlite.*spawn: true/);
  }
});

test("a variable that the host has and the plugin cannot see is named, without its value", async () => {
  for (const name of ["SHOP_KEY", "SHOP_URL", "REGION", "SHOP_ID"]) vi.stubEnv(name, "secret");
  const reader =
    "const { REGION = 'eu', SHOP_ID } = process.env; export default () => process.env.SHOP_URL + REGION + SHOP_ID + process.env.SHOP_ABSENT;";
  const { run, logs } = await startPlugins(
    { ...FILES, "reader.js": reader },
    { p: "./p.js", reader: { use: "./reader.js", permissions: { env: ["SHOP_ID"] } } },
  );
  const failed = await run("p", ["fail", "set SHOP_KEY or SHOP_ABSENT"]);
  expect(adviceIn(failed)).toEqual({ env: ["SHOP_KEY"] });
  await run("reader");
  expect(JSON.stringify(logs)).toContain("{ env: [REGION, SHOP_URL] }");
  expect(JSON.stringify([failed, logs])).not.toContain("secret");
});
