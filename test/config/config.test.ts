import { join } from "node:path";
import { createConclave, definePlugin } from "conclave-agents";
import { expect, test } from "vitest";
import { z } from "zod";
import { duration, size } from "#protocol/settings/schemas.js";
import { project, start, startProject } from "../support.js";

const SHOW = "export default (_, ctx) => ctx.config";

async function faults(yaml: string | Buffer, env = {}): Promise<string[]> {
  const dir = project({ "conclave.yaml": yaml, "show.mjs": SHOW });
  const error = await createConclave(join(dir, "conclave.yaml"), { env }).then(
    (app) => app.close(),
    (thrown) => thrown,
  );
  expect(error).toMatchObject({ code: "INVALID_CONFIG" });
  return error.message.replaceAll(`${dir}/`, "").split("\n");
}

async function configOf(lines: string, env = {}): Promise<unknown> {
  const yaml = `agents:\n  main:\n    use: ./show.mjs\n    isolation: inline\n    config:\n${lines.replace(/^/gm, "      ")}`;
  return (await startProject({ "conclave.yaml": yaml, "show.mjs": SHOW }, { env })).request("main");
}

test("all faults are told at once, each with file, line, key and a suggestion", async () => {
  const yaml = `entry: mian
plugins:
  show:
    use: ./show.mjs
    isolation: proces
    timeout: soon
  lost: { use: ./shwo.mjs }
agents:
  main:
    mode: pipeline
    stages: [show, shwo, lost]
    timeuot: 5s
limts: {}`;
  expect(await faults(yaml)).toEqual([
    'conclave.yaml:1: entry: there is no plugin or agent "mian"; did you mean "main"?',
    'conclave.yaml:5: plugins.show.isolation: must be one of inline, thread, process, wasm; did you mean "process"?',
    "conclave.yaml:6: plugins.show.timeout: must be a positive amount such as 500ms, 5s or 2m",
    'conclave.yaml:7: plugins.lost.use: there is no file shwo.mjs; did you mean "show.mjs"?',
    'conclave.yaml:11: agents.main.stages.1: there is no plugin or agent "shwo"; did you mean "show"?',
    'conclave.yaml:12: agents.main.timeuot: unknown key; did you mean "timeout"?',
    'conclave.yaml:13: limts: unknown key; did you mean "limits"?',
  ]);
});

test.each([
  [
    "a cycle",
    "agents:\n  a: { mode: pipeline, stages: [b] }\n  b: { mode: pipeline, stages: [a] }",
    /:2: agents.a: .*a -> b -> a/,
  ],
  ["a name used twice", "plugins:\n  a: ./show.mjs\nagents:\n  a: ./show.mjs", /:4: .*both plugins.a and agents.a/],
  ["a key given twice", "plugins:\n  a: ./show.mjs\n  a: ./show.mjs", /:3: the key "a" is given twice/],
  ["an unset variable", "entry: ${NO_SUCH}", /:1: entry: the environment variable NO_SUCH is not set/],
  ["a variable bare in braces", "plugins:\n  a: { use: ${X} }", /:2: .*put quotes round/],
  ["a tab", "plugins:\n\ta: 1", /:2: Tabs/],
  ["a list at the top", "- a", /expected object/],
  ["an entry with no code", "agents:\n  a: { timeout: 1s }", /:2: agents.a: needs use, mode or model/],
  ["a misspelt built-in", "store: sqlit", /:1: store: .*did you mean "sqlite"/],
  ["a path without ./", "plugins:\n  a: show.mjs", /path starts with .\//],
  [
    "a grant that inline cannot enforce",
    "plugins:\n  a: { use: ./show.mjs, isolation: inline, permissions: { read: [.] } }",
    /permissions.read: .*use isolation: process/,
  ],
  ["a file past the size limit", `#${"x".repeat(5 * 2 ** 20)}`, /over the limit/],
  [
    "an alias bomb",
    Array.from({ length: 12 }, (_, i) => `k${i}: &k${i} [${Array(9).fill(i ? `*k${i - 1}` : "x")}]`).join("\n"),
    /alias/i,
  ],
  ["text that is not UTF-8", Buffer.from("entry: caf\xe9", "latin1"), /not UTF-8/],
])("%s stops the start", async (_, yaml, message) => {
  expect((await faults(yaml))[0]).toMatch(message);
});

test("a file with a BOM, CRLF and merge keys reads like a clean one", async () => {
  const yaml =
    "\ufeffagents:\r\n  a: &base { use: ./show.mjs, isolation: inline }\r\n  main:\r\n    <<: *base\r\n    config: { n: 1 }\r\n";
  expect(await (await startProject({ "conclave.yaml": yaml, "show.mjs": SHOW })).request("main")).toEqual({ n: 1 });
});

test("variables fill in as a shell would, and unquoted ones read as if typed", async () => {
  const lines = `set: a-\${A}
fallback: \${EMPTY:-\${A}}
alternative: \${A:+on}
gone: \${EMPTY:+on}
number: \${N}
quoted: "\${N}"
zip: \${ZIP}
flag: \${NONE:-true}
literal: $\${A}
structure: \${YAML}`;
  const env = { A: "x", EMPTY: "", N: "8", ZIP: "01234", YAML: "{ a: 1 }" };
  expect(await configOf(lines, env)).toStrictEqual({
    ...{ set: "a-x", fallback: "x", alternative: "on", number: 8, quoted: "8" },
    ...{ zip: "01234", flag: true, literal: "${A}", structure: "{ a: 1 }" },
  });
});

test("durations and sizes take units", () => {
  expect(["250ms", "1.5s", "2m", "1h", 40].map((text) => duration.parse(text))).toEqual([
    250, 1500, 120_000, 3_600_000, 40,
  ]);
  expect(["64KB", "256 mb", "1GiB"].map((text) => size.parse(text))).toEqual([2 ** 16, 2 ** 28, 2 ** 30]);
  expect(["0s", "-1", "5 parsecs", "30d"].map((text) => duration.safeParse(text).success)).toEqual([
    false,
    false,
    false,
    false,
  ]);
});

test("no secret appears in a log or an error", async () => {
  const leak =
    "export default (_, ctx) => { ctx.log.info(ctx.config, 'using'); throw new Error(Object.values(ctx.config).join(' ')) }";
  const yaml = `agents:
  main:
    use: ./leak.mjs
    isolation: inline
    config: { a: "\${PLAIN}", apiKey: hunter-2, url: "postgres://me:s3cr3t@db/x", region: europe-west }`;
  const app = await startProject({ "conclave.yaml": yaml, "leak.mjs": leak }, { env: { PLAIN: 'quo"ted-value' } });
  const result = await app.run(1);
  expect(result).toMatchObject({ error: { message: "${PLAIN} [redacted] postgres://me:[redacted]@db/x europe-west" } });
  expect(app.logs).toHaveLength(2);
  expect(JSON.stringify([app.logs, app.plugins()])).not.toMatch(/ted-value|hunter|s3cr3t/);
  expect((await faults("entry: ${API_KEY}", { API_KEY: "sk-12345" })).join()).not.toContain("sk-12345");
});

test("a plugin's config is checked at start, though it is set up only on first use", async () => {
  let setups = 0;
  const use = definePlugin({
    config: z.strictObject({ region: z.enum(["eu", "us"]) }),
    setup: () => ++setups,
    execute: (_, ctx) => ctx.config.region,
  });
  await expect(createConclave({ agents: { main: { use, config: { regoin: "eu" } } } })).rejects.toThrow(
    'agents.main.config.regoin: unknown key; did you mean "region"?',
  );
  const app = await start({ agents: { main: { use, config: { region: "eu" } } } });
  expect(setups).toBe(0);
  expect([await Promise.all([app.request("main"), app.request("main")]), setups]).toEqual([["eu", "eu"], 1]);
});

test("a key in a URL's query and a decoded password are secrets too", async () => {
  const use = () => Promise.reject(new Error("p@ss-word and abcd1234"));
  const app = await start({
    agents: { main: { use, config: { url: "https://me:p%40ss-word@host/?api_key=abcd1234" } } },
  });
  await expect(app.request("main")).rejects.toThrow("[redacted] and [redacted]");
});
