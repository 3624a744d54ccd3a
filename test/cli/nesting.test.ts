import { expect, test } from "vitest";
import { cli, project } from "../support.js";

test("a pipeline that holds a router and a debate gives the same output in every placement", async () => {
  const cwd = project({
    "conclave.yaml": `plugins:
  tidy: &agent { use: ./agent.ts, isolation: "\${ISOLATION}" }
  sums: *agent
  words: *agent
  x: *agent
  y: *agent
  odd: *agent
agents:
  main: { mode: pipeline, stages: [tidy, desk, panel] }
  desk: { mode: router, routes: { sums: { match: ["[0-9]"] } }, fallback: words }
  panel: { mode: debate, members: [x, y, odd], rounds: 2 }`,
    "agent.ts": `const work: Record<string, (input: any) => unknown> = {
  tidy: (text: string) => text.trim(),
  sums: (text: string) => text.split("+").reduce((sum, term) => sum + Number(term), 0),
  words: (text: string) => text.length,
  odd: () => -1,
};
export default (input: any, ctx: any) => (work[ctx.name] ?? ((n) => (n.question ?? n) * 2))(input);`,
  });
  for (const ISOLATION of ["inline", "thread", "process", "wasm"]) {
    expect(await cli(["run", " 20+1 "], { cwd, env: { ISOLATION } })).toMatchObject({ code: 0, stdout: "42\n" });
  }
});
