import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cli, project, start, writeFiles } from "../support.js";

const PAY = `
import { appendFileSync, existsSync } from "node:fs";
export default ({ id }, ctx) => {
  if (id === "c" && existsSync(ctx.dir + "/bank/down")) throw new Error("the bank is down");
  appendFileSync(ctx.dir + "/bank/ledger", id);
  return id;
};`;

type Change = { name?: string; stage?: object; plugin?: object; last?: object };

function config({ name = "pay", stage, plugin, last }: Change = {}): string {
  const pay = { use: "./pay.mjs", permissions: { read: ["./bank"], write: ["./bank"] }, ...plugin };
  const stages = ["load", { agent: name, each: true, concurrency: 1, ...stage }, { agent: "sum", ...last }];
  const plugins = { load: { use: "rows", config: { file: "payouts.csv" } }, [name]: pay, sum: "./sum.mjs" };
  return JSON.stringify({ plugins, agents: { main: { mode: "pipeline", stages } } });
}

function payouts(first: Change = {}) {
  const cwd = project({
    "conclave.yaml": config(first),
    "payouts.csv": "id,amount\na,10\nb,20\nc,500\n",
    "pay.mjs": PAY,
    "sum.mjs": "export default (ids) => ids.join()",
    "bank/ledger": "",
  });
  return {
    cwd,
    run: (...args: string[]) => cli(args, { cwd }),
    deploy: (change?: Change) => writeFiles(cwd, { "conclave.yaml": config(change) }),
    paid: () => readFileSync(join(cwd, "bank/ledger"), "utf8"),
  };
}

describe("a forced resume after two of three payments", () => {
  async function failed() {
    const team = payouts();
    writeFiles(team.cwd, { "bank/down": "" });
    await team.run("run", "go", "--run-id", "r");
    rmSync(join(team.cwd, "bank/down"));
    return team;
  }

  test.each<[string, Change]>([
    ["its stage is renamed", { stage: { id: "payouts" } }],
    ["its input gains a field", { stage: { input: { id: "{{ item.id }}", memo: "March" } } }],
    ["its plugin is renamed", { name: "payout" }],
  ])("pays nobody again when %s", async (_, change) => {
    const { run, deploy, paid } = await failed();
    deploy(change);
    const refusal = { code: 1, stderr: expect.stringContaining('could repeat the finished call to "pay" (pay[0])') };
    expect(await run("resume", "r", "--force")).toMatchObject(refusal);
    expect(await run("resume", "r")).toMatchObject(refusal);
    deploy();
    expect(await run("resume", "r", "--force")).toMatchObject({ code: 0, stdout: "a,b,c\n" });
    expect(paid()).toBe("abc");
  });

  test("repeats the calls of a plugin that is now idempotent", async () => {
    const { run, deploy, paid } = await failed();
    deploy({ stage: { id: "payouts" }, plugin: { idempotent: true } });
    expect(await run("resume", "r", "--force")).toMatchObject({ code: 0 });
    expect(paid()).toBe("ababc");
  });
});

test("a run that failed after its approval pays nobody again when its stage is renamed", async () => {
  const plugin = { approval: { when: { amount: { gt: 100 } } } };
  const { run, deploy, paid } = payouts({ plugin, last: { input: "{{ pay.mistyped }}" } });
  await run("run", "go", "--run-id", "r");
  await run("approve", "r");
  deploy({ plugin, stage: { id: "payouts" } });
  expect((await run("resume", "r")).stderr).toContain("could repeat the finished call");
  deploy({ plugin });
  expect(await run("resume", "r")).toMatchObject({ code: 0, stdout: "a,b,c\n" });
  expect(paid()).toBe("abc");
});

test("a call that was cut off goes on, once the other lanes have come back to their finished payments", async () => {
  const { cwd, run, paid } = payouts({ stage: { concurrency: 2 } });
  const slowFirst = `async (row, ctx) => {
    if (row.id === "a" && !ctx.resuming) {
      while (!readFileSync(ctx.dir + "/bank/ledger", "utf8").includes("c")) await new Promise((go) => setTimeout(go, 20));
      throw new ConclaveError("CANCELLED", "cut off");
    }
    appendFileSync(ctx.dir + "/bank/ledger", row.id);
    return row.id;
  }`;
  const imports = `import { appendFileSync, readFileSync } from "node:fs";
    import { ConclaveError } from "conclave-agents/plugin";`;
  writeFiles(cwd, { "pay.mjs": `${imports} export default ${slowFirst};` });
  await run("run", "go", "--run-id", "r");
  appendFileSync(join(cwd, "sum.mjs"), "\n// In order.");
  expect(await run("resume", "r", "--force")).toMatchObject({ code: 0, stdout: "a,b,c\n" });
  expect(paid()).toBe("bca");
});

test("a process that has outlived one CSV begins runs that another process can resume", async () => {
  const { cwd, run, paid } = payouts();
  const app = await start(join(cwd, "conclave.yaml"), { defaultStore: "sqlite" });
  writeFiles(cwd, { "payouts.csv": "id,amount\nx,10\nc,20\n", "bank/down": "" });
  await app.run("go", { runId: "r" });
  await app.close();
  rmSync(join(cwd, "bank/down"));
  expect(await run("resume", "r")).toMatchObject({ code: 0, stdout: "x,c\n" });
  expect(paid()).toBe("xc");
});
