import { expect, test } from "vitest";
import { startPlugins } from "./support.js";

const [INPUT, OUTPUT] = ["INVALID_INPUT", "INVALID_OUTPUT"];
const gives = (value: unknown = null, more = {}) => ({ gives: value, ...more });
const throws = (code: string) => ({ throws: { code } });
const rejects = (code: string) => ({ rejects: { code } });

/** Code that a plugin runs with its `ctx`, and what must come of it. `echo` gives its input and its history. */
const CASES: [code: string, expected: object][] = [
  ["ctx.request(7)", rejects(INPUT)],
  ["ctx.request()", rejects(INPUT)],
  ["ctx.request('echo', 1n)", rejects(INPUT)],
  ["ctx.request('echo', 'x'.repeat(20000))", rejects("TOO_LARGE")],
  ["ctx.request('echo', 1, null)", gives([1, null])],
  ["ctx.request('echo', 1, 'fast')", rejects(INPUT)],
  ["ctx.request('echo', 1, { unknown: () => {} })", gives([1, null])],
  [
    "ctx.request('echo', 1, { timeout: null, signal: null, stream: null, step: null, history: null })",
    gives([1, null]),
  ],
  ["ctx.request('echo', 1, { approval: null, decision: null, takesOver: null })", gives([1, null])],
  ["ctx.request('echo', 1, { decision: true, takesOver: true, step: 0, timeout: Infinity })", gives([1, null])],
  ...["timeout: '5s'", "timeout: NaN", "timeout: -1", "signal: {}", "stream: 'receive'", "step: {}", "approval: 'yes'"]
    .concat("decision: 1", "takesOver: 'main'", "history: 'hi'", "history: [null]", "history: [{ role: 'system' }]")
    .map((option): [string, object] => [`ctx.request('echo', 1, { ${option} })`, rejects(INPUT)]),
  ["ctx.request('echo', 1, { signal: AbortSignal.abort() })", rejects("CANCELLED")],
  [
    "ctx.request('echo', 1, { history: [{ role: 'user', content: 'hi', extra: 1n }] }).then(JSON.stringify)",
    gives('[1,[{"role":"user","content":"hi"}]]'),
  ],
  ["ctx.ask(null)", gives({ ok: false, error: { code: INPUT } })],
  ["ctx.ask('echo', new Map())", gives({ ok: false, error: { code: INPUT } })],
  ["ctx.ask('echo', 1, { takesOver: 1 })", gives({ ok: false, error: { code: INPUT } })],
  ["ctx.ask('absent').then(({ error }) => error.cause.code)", gives("NOT_FOUND")],
  ["ctx.notify(7)", throws(INPUT)],
  ["ctx.notify('echo', 1n)", gives()],
  ["ctx.describe({})", rejects(INPUT)],
  ["ctx.next(1, null)", gives([1, null])],
  ["ctx.next(1, { timeout: null, stream: null, history: null, details: null })", gives([1, null])],
  ["ctx.next(1, { details: true })", rejects(INPUT)],
  ["ctx.next(1n)", rejects(INPUT)],
  ["ctx.write(7)", rejects(OUTPUT)],
  ["ctx.write({ type: 'x', map: new Map() })", rejects(OUTPUT)],
  ["ctx.setDetails(null)", gives()],
  ["ctx.setDetails('text')", throws(OUTPUT)],
  ["ctx.setDetails([1])", throws(OUTPUT)],
  ["ctx.setDetails({ n: NaN })", throws(OUTPUT)],
  ["(ctx.setDetails({ a: 1, b: 2 }), ctx.setDetails({ a: undefined }))", gives(null, { details: '{"b":2}' })],
  ["['a', 'b'].map((key) => ctx.setDetails({ [key]: 'x'.repeat(6000) }))", throws("TOO_LARGE")],
  ["ctx.addUsage({ inputTokens: null, outputTokens: 2, extra: 1n })", gives(null, { usage: { outputTokens: 2 } })],
  ...["{ inputTokens: '3' }", "{ cost: NaN }", "{ steps: -1 }", "{ cost: Infinity }", "null", "5"].map(
    (spend): [string, object] => [`ctx.addUsage(${spend})`, throws(OUTPUT)],
  ),
  ["ctx.emit('plugin.state')", throws("PERMISSION_DENIED")],
  ["ctx.emit(7)", throws(INPUT)],
  ["ctx.emit('ping', 1n)", throws(INPUT)],
  ["ctx.emitAndWait('reply.ready')", rejects("PERMISSION_DENIED")],
  ["ctx.announce('wait.created')", rejects("PERMISSION_DENIED")],
  ["ctx.announce('ping', 1n)", rejects(INPUT)],
  ["ctx.announce('ping')", gives()],
  ["ctx.emitAndWait(null)", rejects(INPUT)],
  ["ctx.on(7, () => {})", throws(INPUT)],
  ["ctx.on('ping')", throws(INPUT)],
  ["ctx.on('ping', () => {}, { priority: NaN })", throws(INPUT)],
  ["ctx.on('ping', () => {}, null)()", gives()],
  ["ctx.provide(7, {})", throws(INPUT)],
  ["ctx.provide('maths', null)", throws(INPUT)],
  ["ctx.service(7)", throws(INPUT)],
  ["ctx.service('absent').add(1)", rejects("NOT_FOUND")],
  ["ctx.every('5s', () => {})", throws(INPUT)],
  ["ctx.every(Infinity, () => {})", throws(INPUT)],
  ["ctx.every(5)", throws(INPUT)],
  ["ctx.defer(null)", throws(INPUT)],
  ["ctx.onAbort('stop')", throws(INPUT)],
  ["ctx.state.set(7, 'seven').then(() => ctx.state.get(7))", gives("seven")],
  ["ctx.state.set({}, 1)", throws(INPUT)],
  ["ctx.state.set('k', 1n)", throws(INPUT)],
  ["ctx.state.get()", rejects(INPUT)],
  ["ctx.state.shared(1n)", gives({})],
  ["ctx.inspect(1n).then(({ effects }) => effects)", gives([])],
  ["ctx.decide(1, () => new Date(0))", gives("1970-01-01T00:00:00.000Z")],
  ["ctx.decide('route', () => {})", gives()],
  ["ctx.decide(null, () => 1)", rejects(INPUT)],
  ["ctx.decide('route', 'billing')", rejects(INPUT)],
  ["ctx.decide('route', () => 1n)", rejects(OUTPUT)],
  ["ctx.replaying", gives(false)],
  ["ctx.resuming", gives(false)],
  ["ctx.log.debug(null, 1n)", gives()],
];

// The plugin is middleware, so that it has a `next`.
const code = `const cases = [${CASES.map(([each]) => `(ctx) => ${each}`).join(",\n")}];
  const told = ({ code, message }) => ({ code, message });
  export default (index, ctx) => {
    try {
      return Promise.resolve(cases[index](ctx)).then((value) => ({ gives: value ?? null }), (error) => ({ rejects: told(error) }));
    } catch (error) {
      return { throws: told(error) };
    }
  };`;

async function resultsIn(isolation: string): Promise<Record<string, object>> {
  const echo = (input: unknown, ctx: any) => [input, ctx.history];
  const plugins = {
    p: { use: "./p.js", isolation, permissions: { call: ["*"] } },
    echo: { use: echo },
    wrapped: { use: echo, middleware: ["p"] },
  };
  const { run } = await startPlugins({ "p.js": code }, plugins, { limits: { payload: "10KB" }, record: true });
  const results: Record<string, object> = {};
  for (const [index, [each]] of CASES.entries()) {
    const { output, error, details, usage } = await run("wrapped", index, { onChunk() {} });
    results[each] = { ...output, error, details: JSON.stringify(details), usage };
  }
  return results;
}

test("odd arguments to ctx are taken or refused as documented", async () => {
  expect(await resultsIn("inline")).toMatchObject(Object.fromEntries(CASES));
});

test.each(["thread", "process", "wasm"])(
  "odd arguments to ctx give what they give inline, in %s",
  async (isolation) => {
    expect(await resultsIn(isolation)).toEqual(await resultsIn("inline"));
  },
);
