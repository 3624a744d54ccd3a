import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import type { Context } from "#protocol/index.js";
import { wayOut } from "#workers/sandbox/advice.js";
import { Sandbox } from "#workers/sandbox/index.js";
import { landlock, landlockVersion } from "#workers/sandbox/linux/landlock.js";
import { outputOf } from "#workers/sandbox/start.js";
import { hostRuntime } from "#workers/sandbox/view.js";
import { project, until } from "../support.js";
import { runsProgram, startPlugins } from "./support.js";

const FILES = { "data/a.txt": "granted", "private.txt": "private" };
const sh = (script: string) => ["sh", "-c", script];
const pair = (permissions: object, rest = {}) =>
  startPlugins(FILES, { bare: { use: runsProgram, ...rest }, granted: { use: runsProgram, permissions, ...rest } });

/** How many processes of the machine are a `sleep` for this long. */
const sleepers = (seconds: string) =>
  execFileSync("sh", ["-c", "cat /proc/[0-9]*/cmdline 2>/dev/null; :"], {
    encoding: "latin1",
    maxBuffer: Infinity,
  }).split(`sleep\0${seconds}\0`).length - 1;
const uniqueSeconds = () => `60.${process.pid}${process.hrtime()[1]}`;

afterEach(() => void vi.unstubAllEnvs());

describe.runIf(process.platform === "linux")("a program from ctx.spawn", () => {
  test("reads and writes only what its plugin is granted", async () => {
    const { run, dir } = await pair({ read: ["./data"], write: ["./out"] });
    expect((await run("bare", sh("cat data/a.txt"))).output).toMatchObject({ out: "", code: 1 });
    expect((await run("granted", sh("cat data/a.txt private.txt"))).output).toMatchObject({ out: "granted", code: 1 });
    const { mode } = statSync(join(dir, "private.txt"));
    const changes =
      "echo x > out/b.txt; echo x > data/a.txt; echo x > private.txt; chmod 600 private.txt; rm data/a.txt";
    await run("bare", sh(changes));
    expect(existsSync(join(dir, "out/b.txt"))).toBe(false);
    await run("granted", sh(changes));
    const contents = ["out/b.txt", "data/a.txt", "private.txt"].map((file) => readFileSync(join(dir, file), "utf8"));
    expect(contents).toEqual(["x\n", "granted", "private"]);
    expect(statSync(join(dir, "private.txt")).mode).toBe(mode);
  });

  test("cannot follow a link of its own out of a grant", async () => {
    const { run } = await pair({ write: ["./out"] });
    const links = "ln -s ../private.txt out/soft; ln private.txt out/hard; cat out/soft out/hard";
    expect((await run("granted", sh(links))).output.out).toBe("");
  });

  test("cannot widen its next start by making a granted path a link", async () => {
    const { run, dir } = await pair({ write: ["./out", "./out/log.txt"], read: ["./out/in.txt"] });
    await run("granted", sh("rm out/log.txt; ln -s ../private.txt out/in.txt; ln -s ../made.txt out/log.txt"));
    expect(readFileSync(join(dir, "out/in.txt"), "utf8")).toBe("private");
    expect((await run("granted", sh("cat out/in.txt private.txt"))).output).toMatchObject({ out: "", code: 1 });
    expect(existsSync(join(dir, "made.txt"))).toBe(false);
  });

  test("sees only granted variables, has no capabilities, and has a home that goes with it", async () => {
    vi.stubEnv("SHOWN", "yes");
    const { run } = await pair({ env: ["SHOWN"] });
    expect((await run("bare", sh(`echo "$SHOWN"; cat /proc/${process.pid}/environ`))).output.out).toBe("\n");
    expect((await run("granted", sh('echo "$SHOWN"'))).output.out).toBe("yes\n");
    const status = (await run("bare", ["cat", "/proc/self/status"])).output.out;
    expect(status).toMatch(/CapPrm:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2/s);
    const { out, code } = (await run("bare", sh('ls -A "$HOME"; touch "$TMPDIR/a" && printf %s "$HOME"'))).output;
    expect([code, out, existsSync(out)]).toEqual([0, expect.stringMatching(/^\/.*conclave-home-\w+$/), false]);
  });

  test("has everything with `spawn: true`", async () => {
    const { run } = await pair({ spawn: true });
    const script = sh(`kill -0 ${process.pid} && cat private.txt`);
    expect((await run("bare", script)).output).toMatchObject({ out: "", code: 1 });
    expect((await run("granted", script)).output).toMatchObject({ out: "private", code: 0 });
  });

  test("runs pipelines as a shell outside would, and gives its exit", async () => {
    const { run } = await pair({});
    expect((await run("bare", sh("yes | head -n 1; exit 3"))).output).toMatchObject({ out: "y\n", err: "", code: 3 });
    expect((await run("bare", sh("kill -TERM $$"))).output).toMatchObject({ code: null, signal: "SIGTERM" });
    expect(await run("bare", ["no-such-program"])).toMatchObject({ error: { code: "NOT_FOUND" } });
    expect(await run("bare", ["echo", "a\0b"])).toMatchObject({ error: { code: "INVALID_INPUT" } });
  });

  test.each(["ends", "is cancelled", "is disposed"])("leaves no daemon behind when it %s", async (how) => {
    const seconds = uniqueSeconds();
    let program: any;
    const execute = async (_: unknown, ctx: Context) => {
      program = await ctx.spawn({ command: "sh", args: ["-c", `(setsid sleep ${seconds} &); read line`] });
      if (how !== "is disposed") await program.exited;
    };
    const { app, run } = await startPlugins({}, { p: { use: { execute } } });
    const controller = new AbortController();
    const result = run("p", null, { signal: controller.signal });
    await until(() => sleepers(seconds) === 1);
    if (how === "ends") program.stdin.end();
    else if (how === "is cancelled") controller.abort();
    else await app.close();
    await Promise.all([result, program.exited]);
    await until(() => sleepers(seconds) === 0);
  });

  test("is killed when its descendants together pass maxMemory", async () => {
    const { run } = await pair({}, { maxMemory: "48MB" });
    const hold = "(x=$(head -c 20000000 /dev/zero | tr '\\0' a); sleep 20; :) &";
    const { output } = await run("bare", sh(`${hold.repeat(4)} wait`));
    expect(output).toMatchObject({ outOfMemory: true, signal: "SIGKILL" });
  });

  test("does not start where there is no sandbox", async () => {
    vi.stubEnv("CONCLAVE_SANDBOX", "none");
    const { run } = await pair({ spawn: true });
    expect((await run("bare", ["true"])).error.message).toMatch(/no working sandbox.*spawn: true/);
    expect((await run("granted", ["true"])).output.code).toBe(0);
  });

  test("cannot be started from a worker", async () => {
    const { run } = await startPlugins(
      { "p.js": 'export default (_, ctx) => ctx.spawn({ command: "true" });' },
      { p: "./p.js" },
    );
    expect(await run("p")).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
  });
});

const hasLandlock = process.platform === "linux" && (await landlockVersion().catch(() => 0)) > 0;

test.runIf(hasLandlock)("Landlock is chosen when bubblewrap and unshare are forbidden their namespaces", async () => {
  const forbidden = "#!/bin/sh\necho 'Operation not permitted' >&2; exit 1";
  const dir = project({ bwrap: forbidden, unshare: forbidden });
  execFileSync("chmod", ["+x", "bwrap", "unshare"], { cwd: dir });
  vi.stubEnv("PATH", `${dir}:${process.env.PATH}`);
  vi.stubEnv("CONCLAVE_SANDBOX", "");
  const rejected = ["bubblewrap: Operation not permitted", "unshare: Operation not permitted"];
  expect(await new Sandbox().detect()).toMatchObject({ name: "landlock", rejected });
});

test.runIf(hasLandlock)("on a kernel with the first Landlock, the filter denies what came later", async () => {
  const dir = project(FILES);
  const script = `const fs = require("fs"), { O_RDONLY, O_TRUNC } = fs.constants;
    const tries = [() => fs.readFileSync("data/a.txt"), () => process.kill(process.pid, 0), () => process.kill(${process.pid}, 0),
      () => fs.openSync("data/a.txt", O_RDONLY | O_TRUNC), () => fs.readFileSync("private.txt")];
    for (const each of tries) try { each(); console.log("ok"); } catch ({ code }) { console.log(code); }
    require("net").connect("absent.sock").on("error", ({ code }) => console.log(code));`;
  const policy = { name: "p", read: [...hostRuntime(), join(dir, "data")], write: [], links: new Map(), network: true };
  const output = await outputOf(landlock(1).wrap({ ...policy, cwd: dir, env: {} }, [process.execPath, "-e", script]));
  expect(output.trim().split("\n")).toEqual(["ok", "ok", "EPERM", "EACCES", "EACCES", "EACCES"]);
});

test("the way out suits the system", () => {
  const linux = { platform: "linux", appArmorForbids: false, isContainer: false } as const;
  expect(wayOut(linux)).toMatch(/install bubblewrap.*sysctl/);
  expect(wayOut({ ...linux, bwrap: "/opt/bwrap", appArmorForbids: true })).toMatch(
    /profile bwrap \/opt\/bwrap .*userns,/,
  );
  expect(wayOut({ ...linux, isContainer: true })).toContain("--security-opt seccomp=unconfined");
  expect(wayOut({ ...linux, platform: "win32" })).toContain("WSL");
});
