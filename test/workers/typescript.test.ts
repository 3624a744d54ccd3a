import { WebSocket } from "undici";
import { describe, expect, test } from "vitest";
import { cli, project, start, startProject, writeFiles } from "../support.js";
import { startPlugins } from "./support.js";

async function resultOf(files: Record<string, string>, settings: object = {}, rest: object = {}) {
  const { run } = await startPlugins(files, { p: { use: "./desk/p.ts", ...settings } }, rest);
  const result = await run("p");
  return result.ok ? result.output : result.error;
}

const ALIAS = '{ /* comment */ "compilerOptions": { "paths": { "@/*": ["./*"] } }, }';
const MONEY = "export const cents = (amount: number) => amount * 100;";

describe.each(["inline", "process", "wasm"])("a TypeScript project placed %s", (isolation) => {
  test("has its paths, namespaces, JSON and standard decorators", async () => {
    const files = {
      "tsconfig.json": ALIAS,
      "lib/money.ts": MONEY,
      "desk/prices.json": '\uFEFF{ "tea": 2 }',
      "desk/p.ts": `import { cents } from "@/lib/money";
        import prices from "./prices.json" with { type: "json" };
        namespace Tax { export const rate = 3; }
        const twice = (method: () => number) => () => method() * 2;
        class Till { @twice total() { return cents(prices.tea) + Tax.rate; } }
        export default () => [new Till().total(), Till.name];`,
    };
    expect(await resultOf(files, { isolation }, { lib: ["./lib"] })).toEqual([406, "Till"]);
  });

  test("has the older decorators if its tsconfig.json extends one that asks for them", async () => {
    const files = {
      "base.json": '{ "compilerOptions": { "experimentalDecorators": true } }',
      "tsconfig.json": '{ "extends": "./base.json" }',
      "desk/p.ts": `const seen: unknown[] = [];
        const note = (_: object, name: string, index: number) => void seen.push(name, index);
        class Till { total(_a: number, @note _b: number) {} }
        export default () => seen;`,
    };
    expect(await resultOf(files, { isolation })).toEqual(["total", 1]);
  });

  test("fails in a lazy import only when that is reached, and each time", async () => {
    const files = {
      "desk/bad.ts": "\nexport const = 1;",
      "desk/p.ts": `const attempt = () => import("./bad").then(() => "loaded", (error) => error.message);
        export default async () => [await attempt(), await attempt()];`,
    };
    expect(await resultOf(files, { isolation })).toEqual(Array(2).fill(expect.stringMatching(/bad\.ts:2: /)));
  });

  test("runs a lazy cycle of files that import a package", async () => {
    const files = {
      "node_modules/slow/package.json": '{ "type": "module" }',
      "node_modules/slow/index.js": `export default ${isolation === "wasm" ? "" : "await"} 1;`,
      "desk/a.ts": 'import one from "slow"; import { b } from "./b"; export const a = () => one + b();',
      "desk/b.ts": 'import one from "slow"; import "./a"; export const b = () => one;',
      "desk/p.ts": 'export default async () => (await import("./a")).a();',
    };
    expect(await resultOf(files, { isolation })).toBe(2);
  });

  test("runs its own files and its packages in the order of their imports", async () => {
    const files = {
      "node_modules/reader/package.json": "{}",
      "node_modules/reader/index.js": "module.exports = globalThis.setting; delete globalThis.setting;",
      "desk/first.ts": 'globalThis.setting = "set";',
      "desk/p.ts": 'import "./first"; import seen from "reader"; export default () => seen;',
    };
    expect(await resultOf(files, { isolation })).toBe("set");
  });

  test("is told the file and line of an error in setup", async () => {
    const files = {
      "desk/db.ts": 'type A = 1;\n\nexport function connect() {\n  throw new Error("no database");\n}',
      "desk/p.ts": 'import { connect } from "./db";\nexport default { setup() { connect(); }, execute() {} };',
    };
    expect((await resultOf(files, { isolation })).message).toMatch(/^"p" failed to start: \S+db\.ts:4: no database$/);
  });
});

test("each file has its own import.meta, __dirname and computed imports", async () => {
  const files = {
    "desk/deep/where.ts": `export const where = [import.meta.dirname, __dirname].map((path) => path.split("/").pop());
      export const load = (name: string) => [import(\`./\${name}.mjs\`), require("./" + name + ".json")];`,
    "desk/deep/x.mjs": 'export default "module";',
    "desk/deep/x.json": '"json"',
    "desk/p.ts": `import { where, load } from "./deep/where";
      export default async () => { const [module, json] = load("x"); return [where, (await module).default, json]; };`,
  };
  expect(await resultOf(files, { permissions: { read: ["./desk"] } })).toEqual([["deep", "deep"], "module", "json"]);
});

describe.each(["process", "wasm"])("in a %s sandbox", (isolation) => {
  const importing = (specifier: string) => ({
    "tsconfig.json": ALIAS,
    "lib/money.ts": MONEY,
    "lib/.hidden/money.ts": MONEY,
    "lib/keys.ts": `export const cents = "sk-${"a1".repeat(16)}";`,
    "lib/rates.csv": "1",
    "data/orders.json": "{}",
    "desk/p.ts": `import { cents } from "${specifier}"; export default () => cents(1);`,
  });

  test.each(["../lib/money", "@/lib/money"])("the error for %s gives the line that allows it", async (specifier) => {
    const { message } = await resultOf(importing(specifier), { isolation });
    expect(message).toContain('set lib: ["./lib"] at the top of the config');
    expect(await resultOf(importing(specifier), { isolation }, { lib: ["./lib"] })).toBe(100);
  });

  test.each(["../lib/.hidden/money", "../lib/keys", "../lib/rates.csv", "@/data/orders.json"])(
    "lib does not open %s",
    async (specifier) => {
      expect((await resultOf(importing(specifier), { isolation }, { lib: ["./lib"] })).code).toBe("PERMISSION_DENIED");
    },
  );
});

test("a tsconfig.json that extends a private file is not told what that holds", async () => {
  const files = {
    "private.json": "swordfish",
    "desk/tsconfig.json": '{ "extends": "../private.json" }',
    "desk/p.ts": "export default () => 1;",
  };
  const { message } = await resultOf(files);
  expect(message).toContain("private.json:1: it is not valid");
  expect(message).not.toContain("swordfish");
});

test("a reload notices that tsconfig.json points a path elsewhere", async () => {
  const paths = (file: string) => ({
    "tsconfig.json": JSON.stringify({ compilerOptions: { paths: { word: [file] } } }),
  });
  const app = await startProject({
    "conclave.yaml": "plugins: { main: ./p.ts }",
    "p.ts": 'import word from "word"; export default () => word;',
    "a.ts": 'export default "a";',
    "b.ts": 'export default "b";',
    ...paths("./a.ts"),
  });
  expect(await app.run(null)).toMatchObject({ output: "a" });
  writeFiles(app.dir, paths("./b.ts"));
  await app.reload();
  expect(await app.run(null)).toMatchObject({ output: "b" });
});

test("a reload applies a new lib", async () => {
  const yaml = "plugins: { main: ./desk/p.ts }";
  const app = await startProject({
    "conclave.yaml": yaml,
    "lib/money.ts": MONEY,
    "desk/p.ts": 'export default async () => (await import("../lib/money")).cents(1);',
  });
  expect(await app.run(null)).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
  writeFiles(app.dir, { "conclave.yaml": `${yaml}\nlib: [./lib]` });
  await app.reload();
  expect(await app.run(null)).toMatchObject({ output: 100 });
});

test("the command line gives a load error with its file and line, once", async () => {
  const cwd = project({
    "conclave.yaml": "agents: { main: ./p.ts }",
    "p.ts": 'type A = 1;\nthrow new Error("no key");',
  });
  const { stderr } = await cli(["run", "x"], { cwd });

  expect(stderr.match(/(p\.ts:2: )?no key/g)).toEqual(["p.ts:2: no key"]);
});

test("the command line reads the .env beside the config, of which a plugin sees only what it is granted", async () => {
  const cwd = project({
    "app/conclave.yaml": `agents: { main: { use: ./p.ts, config: "\${WORD}", permissions: { env: [GRANTED, SET] } } }`,
    "app/.env": '\uFEFFWORD="two words"\r\n# comment\r\nexport GRANTED=yes\r\nOTHER=no\r\nSET=file\r\n',
    "app/p.ts": "export default (_, ctx) => [ctx.config, process.env];",
  });
  const { stdout } = await cli(["run", "x", "-c", "app/conclave.yaml"], { cwd, env: { SET: "shell" } });
  expect(JSON.parse(stdout)).toEqual(["two words", { GRANTED: "yes", SET: "shell" }]);
});

test.runIf(process.platform === "linux" && process.env.CONCLAVE_SANDBOX !== "none")(
  "a debugger attaches to a sandboxed plugin, which still cannot read the project",
  async () => {
    const dir = project({
      "private.txt": "private",
      "p.ts": `import { readFileSync } from "node:fs";
        export default () => { debugger; return readFileSync("private.txt", "utf8"); };`,
    });
    process.debugPort = 0;
    let announce = (_url: string) => {};
    const url = new Promise<string>((resolve) => (announce = resolve));
    const logTo = { write: (line: string) => line.match(/ws:[\w/.:-]+/)?.map(announce) };
    const starting = start({ plugins: { main: "./p.ts" } }, { dir, inspect: "main", logLevel: "info", logTo });
    const socket = new WebSocket(await url);
    const send = (method: string) => socket.send(JSON.stringify({ id: 1, method }));
    const events: string[] = [];
    socket.onopen = () => ["Debugger.enable", "Runtime.runIfWaitingForDebugger"].map(send);
    socket.onmessage = ({ data }) => {
      const { method, params } = JSON.parse(data);
      if (params?.url?.includes("conclave-program")) events.push(atob(params.sourceMapURL.split(",")[1]));
      if (method === "Debugger.paused" && events.push("paused")) send("Debugger.resume");
    };
    expect(await (await starting).run(null)).toMatchObject({
      error: { message: expect.stringMatching(/ENOENT|EACCES/) },
    });
    expect(events).toEqual([expect.stringContaining("p.ts"), "paused"]);
    socket.close();
  },
);
