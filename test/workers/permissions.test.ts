import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Sandbox } from "#workers/sandbox/index.js";
import { landlockVersion } from "#workers/sandbox/linux/landlock.js";
import { cli, project, writeFiles } from "../support.js";
import { actions, startPlugins, withPackages } from "./support.js";

const CODE = actions(
  `read: (_, path) => fs.readFileSync(path, "utf8"), list: () => fs.readdirSync("."),
   write: (_, path) => fs.promises.writeFile(path, "written"),
   spawn: async () => String((await import("node:child_process")).execFileSync(process.execPath, ["-p", "1"])),
   thread: async () => void new (await import("node:worker_threads")).Worker("", { eval: true }),
   addon() { try { process.dlopen({ exports: {} }, "absent.node"); } catch (error) { if (error.code !== "ERR_DLOPEN_FAILED") throw error; } },
   sync: () => fs.fsyncSync(1),
   signal: (_, pid) => process.kill(pid, 0), env: () => process.env,
   fetch: async (_, port) => (await fetch("http://127.0.0.1:" + port)).text(),
   tcp: (_, port) => new Promise((resolve) => net.connect(port, "127.0.0.1", resolve).on("error", () => {})),
   unix: (_, path) => new Promise((resolve) => net.connect(path, resolve)),
   udp: (_, port) => new Promise((resolve) => dgram.createSocket("udp4").on("message", () => resolve()).send("ping", port, "127.0.0.1")),
   dns(_, port) { const resolver = new dns.Resolver(); resolver.setServers(["127.0.0.1:" + port]);
     return resolver.resolve4("a.test").catch((error) => { if (error.code !== "ENOTFOUND") throw error; }); },
   stray(_, path) { setTimeout(() => fs.readFileSync(path)); return sleep(60000); },
   computed: async (_, path) => (await import(path)).default`,
  'import fs from "node:fs"; import net from "node:net"; import dgram from "node:dgram"; import dns from "node:dns/promises";',
);
const FILES = { "p.js": CODE, ".env": "KEY=1", "conclave.yaml": "# secret", "data/a.txt": "A", "data.json": "[1]" };
const denied = (text: string) => ({ error: { code: "PERMISSION_DENIED", message: expect.stringContaining(text) } });

const pair = (files: typeof FILES | string, permissions: object) =>
  startPlugins(files, { bare: { use: "./p.js" }, granted: { use: "./p.js", permissions } });

afterEach(() => void vi.unstubAllEnvs());

test("files are denied, even beside the plugin, until `read` or `write` grants them", async () => {
  const { run, dir, logs } = await pair(FILES, { read: ["./data"], write: ["./out", "./log.txt"] });
  for (const path of [".env", "conclave.yaml", "data.json", "data/../.env", "/etc/passwd", "/proc/self/environ"]) {
    expect(await run("granted", ["read", path]), path).toMatchObject(denied("read: ["));
  }
  expect(await run("bare", "list")).toMatchObject(denied("read: ["));
  expect(await run("bare", ["read", join(dir, "data/a.txt")])).toMatchObject(denied('{ read: ["./data/a.txt"] }'));
  expect(logs).toContainEqual(
    expect.objectContaining({
      plugin: "bare",
      resource: join(dir, "data/a.txt"),
      grant: 'permissions: { read: ["./data/a.txt"] }',
    }),
  );
  expect((await run("granted", ["read", "data/a.txt"])).output).toBe("A");
  expect(await run("bare", ["stray", ".env"])).toMatchObject(denied(".env"));

  expect(await run("bare", ["write", "out/b.txt"])).toMatchObject(denied("write: ["));
  expect(await run("granted", ["write", "data/a.txt"])).toMatchObject(denied("write: ["));
  expect(existsSync(join(dir, "out/b.txt"))).toBe(false);
  for (const path of ["out/b.txt", "log.txt"]) {
    await run("granted", ["write", path]);
    expect(readFileSync(join(dir, path), "utf8")).toBe("written");
  }
});

test("a folder with blanks, quotes and commas in its name can be granted", async () => {
  const name = 'it\'s a, "b" $c\\d';
  const { run } = await pair({ ...FILES, [`${name}/a.txt`]: "A" }, { read: [`./${name}`] });
  expect(await run("granted", ["read", `${name}/a.txt`])).toMatchObject({ output: "A" });
});

test("grants hold in a project that is reached through a link", async () => {
  const dir = project({ "real/p.js": CODE });
  symlinkSync("real", join(dir, "link"));
  const { run } = await pair(join(dir, "link"), { read: [dir], write: ["./out"] });
  expect(await run("granted", ["write", join(dir, "link/out/a.txt")])).toMatchObject({ ok: true });
  expect(await run("granted", ["read", "out/a.txt"])).toMatchObject({ output: "written" });
});

test.each(["process", "wasm"])("writing an import does not widen what a %s plugin can read", async (isolation) => {
  const imports = {
    json: "./data.json",
    env: "./.env",
    above: "../secret.js",
    link: "./link.js",
    hidden: "./.conclave/a.js",
  };
  const dir = project({
    "secret.js": 'export default "secret";',
    "app/data.json": "[1]",
    "app/.env": "KEY=1",
    "app/.conclave/a.js": "export default 1;",
    ...Object.fromEntries(
      Object.entries(imports).map(([name, path]) => [
        `app/${name}.js`.replace("link", "linker"),
        `import x from "${path}"; export default () => x;`,
      ]),
    ),
  });
  symlinkSync("../secret.js", join(dir, "app/link.js"));
  const names = ["json", "env", "above", "linker", "hidden"];
  const { run } = await startPlugins(join(dir, "app"), {
    ...Object.fromEntries(names.map((name) => [name, { use: `./${name}.js`, isolation }])),
    grantedJson: { use: "./json.js", permissions: { read: ["./data.json"] } },
    grantedAbove: { use: "./above.js", permissions: { read: ["../secret.js"] } },
  });
  for (const name of names) expect(await run(name), name).toMatchObject(denied("read: ["));
  expect((await run("grantedJson")).output).toEqual([1]);
  expect((await run("grantedAbove")).output).toBe("secret");
});

test("an import that is computed as the code runs needs a grant", async () => {
  const { run } = await pair(FILES, { read: ["./data.json"] });
  expect((await run("bare", ["computed", "./data.json"])).ok).toBe(false);
  expect((await run("granted", ["computed", "./data.json"])).output).toEqual([1]);
});

test("TCP, HTTP, UDP, DNS and Unix sockets are denied until `network` grants them", async () => {
  const dir = project({ ...FILES, "sockets/.keep": "" });
  let contacts = 0;
  const serve = () => createServer((_, response) => response.end("hello")).on("connection", () => contacts++);
  const [tcp, unix] = [serve().listen(0, "127.0.0.1"), serve().listen(join(dir, "sockets/s"))];
  const udp = createSocket("udp4").bind(0, "127.0.0.1");
  udp.on("message", (query, { port }) => {
    contacts++;
    query.writeUInt16BE(0x8183, 2);
    udp.send(query, port, "127.0.0.1");
  });
  onTestFinished(() => void [tcp, unix, udp].map((server) => server.close()));
  await Promise.all([tcp, unix, udp].map((server) => once(server, "listening")));
  const [tcpPort, udpPort] = [tcp, udp].map((server) => (server.address() as any).port);
  const attempts = Object.entries({
    tcp: tcpPort,
    fetch: tcpPort,
    udp: udpPort,
    dns: udpPort,
    unix: join(dir, "sockets/s"),
  });

  const { run } = await pair(dir, { network: true, read: ["./sockets"] });
  // Before its ninth version, Landlock cannot hold Unix sockets to granted paths, so they stay denied.
  const lacksUnix = (await new Sandbox().detect()).name === "landlock" && (await landlockVersion()) < 9;
  const refused = denied("allows no Unix sockets");
  for (const attempt of attempts) {
    const expected = attempt[0] === "unix" && lacksUnix ? refused : denied("{ network: ");
    expect(await run("bare", attempt), attempt[0]).toMatchObject(expected);
  }
  expect(contacts).toBe(0);
  for (const attempt of attempts) {
    const expected = attempt[0] === "unix" && lacksUnix ? refused : { ok: true };
    expect(await run("granted", attempt), attempt[0]).toMatchObject(expected);
  }
});

test("a refusal of fsync names it", async () => {
  const { run } = await pair(FILES, {});
  expect(await run("bare", "sync")).toMatchObject(denied("may not use fsync"));
});

test("programs, threads and signals are denied until `spawn` grants them", async () => {
  const { run } = await pair(FILES, { spawn: true });
  for (const attempt of ["spawn", "thread", ["signal", process.pid]]) {
    expect(await run("bare", attempt), String(attempt)).toMatchObject(denied("spawn: true"));
    expect(await run("granted", attempt), String(attempt)).toMatchObject({ ok: true });
  }
});

test.runIf(process.platform === "linux")(
  "an addon needs `addons`, and the system then holds its other grants",
  async () => {
    const code = actions(
      `open: (_, path) => libc.func("int open(const char *, int)")(path, 0) >= 0,
     signal: (_, pid) => libc.func("int kill(int, int)")(pid, 0) === 0,
     run: () => libc.func("int system(const char *)")("exit 0") === 0`,
      'import koffi from "koffi"; const libc = koffi.load("libc.so.6");',
    );
    const dir = withPackages({ ...FILES, "native.js": code }, ["koffi"]);
    const { run } = await startPlugins(dir, {
      bare: "./p.js",
      granted: { use: "./p.js", permissions: { addons: true } },
      native: { use: "./native.js", permissions: { addons: true, read: ["./data"] } },
      trusted: { use: "./native.js", permissions: { spawn: true } },
    });
    expect(await run("bare", "addon")).toMatchObject(denied("addons: true"));
    expect(await run("granted", "addon")).toMatchObject({ ok: true });
    expect(await run("native", ["open", "data/a.txt"])).toMatchObject({ output: true });
    for (const attempt of [["open", ".env"], ["signal", process.pid], "run"]) {
      expect(await run("native", attempt), String(attempt)).toMatchObject({ output: false });
      expect(await run("trusted", attempt), String(attempt)).toMatchObject({ output: true });
    }
  },
);

test("a plugin with `addons` does not start where only Node would confine it", async () => {
  vi.stubEnv("CONCLAVE_SANDBOX", "none");
  await expect(pair(FILES, { addons: true, network: true })).rejects.toThrow(/"granted".*no working sandbox/);
});

test("home and the temporary folder are empty, private, and removed with the worker", async () => {
  const code = `import { homedir, tmpdir, networkInterfaces } from "node:os"; import fs from "node:fs";
    export default () => { networkInterfaces(); const had = fs.readdirSync(homedir()); fs.writeFileSync(tmpdir() + "/a", ""); return [tmpdir(), had]; };`;
  const { app, run } = await startPlugins({ "p.js": code }, { a: "./p.js", b: "./p.js" });
  const [a, b] = [(await run("a")).output, (await run("b")).output];
  expect([a[1], b[1], existsSync(join(a[0], "a"))]).toEqual([[], [], true]);
  await app.close();
  expect([a[0], b[0]].filter(existsSync)).toEqual([]);
});

test("the environment holds only what `env` grants", async () => {
  vi.stubEnv("SHOWN", "yes");
  vi.stubEnv("HIDDEN", "no");
  const { run } = await pair(FILES, { env: ["SHOWN", "UNSET"] });
  expect((await run("bare", "env")).output).toEqual({});
  expect((await run("granted", "env")).output).toEqual({ SHOWN: "yes" });
});

test("events reach only the plugins that `call` grants", async () => {
  const heard: string[] = [];
  const { run } = await startPlugins(
    { "p.js": 'export default (_, ctx) => ctx.emitAndWait("news");' },
    {
      bare: { use: "./p.js" },
      granted: { use: "./p.js", permissions: { call: ["ear"] } },
      ear: { use: { on: { news: (_: unknown, ctx: any) => heard.push(ctx.caller) } } },
    },
  );
  await run("bare");
  await run("granted");
  expect(heard).toEqual(["granted"]);
});

test("a wasm plugin has no Node API", async () => {
  const files = {
    "globals.js": "export default () => [typeof process, typeof require, typeof fetch, typeof Buffer, typeof host];",
    "fs.js": 'import fs from "node:fs"; export default () => fs;',
  };
  const wasm = (use: string) => ({ use, isolation: "wasm" });
  const { run } = await startPlugins(files, { globals: wasm("./globals.js"), fs: wasm("./fs.js") });
  expect(new Set((await run("globals")).output)).toEqual(new Set(["undefined"]));
  expect(await run("fs")).toMatchObject(denied("isolation: process"));
});

const nodeDeniesNetwork = process.allowedNodeEnvironmentFlags.has("--allow-net");

test("without a sandbox of the system, a plugin starts only if Node can enforce what it is denied", async () => {
  vi.stubEnv("CONCLAVE_SANDBOX", "none");
  const { run } = await startPlugins(FILES, { granted: { use: "./p.js", permissions: { network: true } } });
  expect(await run("granted", ["read", ".env"])).toMatchObject(denied("read: ["));
  expect(await run("granted", ["signal", process.pid])).toMatchObject(denied("spawn: true"));
  const bare = pair(FILES, {}).then(({ run }) => run("bare", "env"));
  if (nodeDeniesNetwork) await expect(bare).resolves.toMatchObject({ ok: true });
  else await expect(bare).rejects.toThrow(/full sandbox.*network: true/);
});

async function doctor(env = {}) {
  const { stdout, code } = await cli(["doctor", "--json"], { env });
  const { verdicts, native, ...rest } = JSON.parse(stdout);
  return {
    code,
    ...rest,
    native: native.verdicts.length,
    open: [...verdicts, ...native.verdicts]
      .filter(({ result }: any) => result !== "denied")
      .map(({ denial }: any) => denial),
  };
}

test("doctor finds that every denial holds at the boundary itself", async () => {
  const sandbox = process.env.CONCLAVE_SANDBOX ?? expect.any(String);
  expect(await doctor()).toMatchObject({
    code: 0,
    ok: true,
    sandbox,
    open: [],
    native: expect.toSatisfy((count) => count >= 8),
  });
});

test("doctor finds what Node alone lets through", async () => {
  const expected = nodeDeniesNetwork ? { code: 0, open: [] } : { code: 1, open: ["tcp", "udp", "dns", "unix"] };
  expect(await doctor({ CONCLAVE_SANDBOX: "none" })).toMatchObject({ sandbox: null, ...expected });
});

test("a granted file is read afresh once it has been created or replaced by a rename", async () => {
  const { run, dir } = await pair(FILES, { read: ["./later.txt"] });
  expect(await run("granted", ["read", "later.txt"])).toMatchObject({ ok: false });
  for (const output of ["first", "second"]) {
    writeFiles(dir, { "draft.txt": output });
    renameSync(join(dir, "draft.txt"), join(dir, "later.txt"));
    expect(await run("granted", ["read", "later.txt"])).toMatchObject({ output });
  }
});

test("writes reach a granted file or folder that has been replaced or removed", async () => {
  const { run, dir } = await pair(FILES, { write: ["./log.txt", "./out"] });
  await run("granted", ["write", "log.txt"]);
  writeFiles(dir, { "draft.txt": "" });
  renameSync(join(dir, "draft.txt"), join(dir, "log.txt"));
  rmSync(join(dir, "out"), { recursive: true });
  for (const path of ["log.txt", "out/b.txt"]) {
    expect(await run("granted", ["write", path])).toMatchObject({ ok: true });
    expect(readFileSync(join(dir, path), "utf8")).toBe("written");
  }
});

// Skipped elsewhere: only the Linux sandbox mounts each granted file, and so can go on showing a replaced one.
test.runIf(process.platform === "linux")(
  "a serial worker keeps its state when a granted file is replaced, and never gives the old content",
  async () => {
    const code = actions(
      `count: () => ++count, sync: (_, path) => readFileSync(path, "utf8"),
       async: (_, path) => readFile(new URL(path, import.meta.url), "utf8").catch((error) => error.code)`,
      'import { readFileSync } from "node:fs"; import { readFile } from "node:fs/promises"; let count = 0;',
    );
    const permissions = { read: ["./rate.txt", "./data", "./data/a.txt"] };
    const files = { "p.js": code, "rate.txt": "old", "data/a.txt": "old", one: "new", two: "new" };
    const { app, run, dir } = await startPlugins(files, { p: { use: "./p.js", concurrency: "serial", permissions } });
    expect(await run("p", "count")).toMatchObject({ output: 1 });
    renameSync(join(dir, "one"), join(dir, "rate.txt"));
    renameSync(join(dir, "two"), join(dir, "data/a.txt"));

    const error = { code: "UNAVAILABLE", message: expect.stringContaining("rate.txt was replaced") };
    expect(await run("p", ["sync", "rate.txt"])).toMatchObject({ error });
    expect(await run("p", ["async", "rate.txt"])).toMatchObject({ output: "UNAVAILABLE" });
    expect(await run("p", ["sync", "data/a.txt"])).toMatchObject({ output: "new" });
    expect(await run("p", "count")).toMatchObject({ output: 2 });

    expect(await app.reload()).toMatchObject({ replaced: ["p"] });
    expect(await run("p", ["sync", "rate.txt"])).toMatchObject({ output: "new" });
  },
);
