import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, gate, project, spawnCli, start, until } from "../support.js";
import { AUTH, type Bearer, bearer, servedWithAuth, sign } from "./identities.js";
import { stages } from "./support.js";

const CHAT = { conversation: "c", user: "ada" };
const pause = async (ada: Bearer, more = {}) =>
  (await ada.call("/v1/runs", { input: "lamp", conversation: "c", ...more })).body.runId as string;

test("staff still see who decided a refund after its customer has deleted the conversation, and none of the words", async () => {
  const cwd = project({
    "conclave.yaml": JSON.stringify({ auth: AUTH, agents: { main: { use: "./refund.mjs", approval: true } } }),
    "refund.mjs": "export default (input, ctx) => ({ input, key: ctx.idempotencyKey })",
  });
  const server = spawnCli(["serve", "--port", "0"], { cwd });
  const [url] = await server.printed(/http:\S+/);
  const ada = bearer(url, await sign({ sub: "ada" }));
  const sam = bearer(url, await sign({ sub: "sam", role: "support" }));
  const said = { input: "my walrus lamp", conversation: "walrus" };
  const [paid, refused] = [await pause(ada, said), await pause(ada, said), await pause(ada, said)];
  const approved = await sam.call(`/v1/runs/${paid}/approve`, { input: "one walrus", reason: "a broken walrus" });
  await sam.call(`/v1/runs/${refused}/approve`, { reject: true, reason: "no second walrus" });
  expect((await ada.delete("/v1/conversations/walrus")).status).toBe(200);

  const at = expect.any(Number);
  const common = { kind: "approval", agent: "main", plugin: "main", user: "ada", input: null, createdAt: at };
  const kept = (runId: string, rest: object) => ({ ...common, id: expect.any(String), runId, erasedAt: at, ...rest });
  const { body } = await sam.call("/v1/decisions?user=ada&conversation=walrus");
  expect(body.waits).toEqual([
    kept(paid, {
      idempotencyKey: approved.body.output.key,
      usedAt: at,
      succeeded: true,
      decision: { outcome: "approved", approved: true, by: "sam", at },
    }),
    kept(refused, {
      idempotencyKey: `${refused}:run`,
      succeeded: false,
      decision: { outcome: "rejected", approved: false, by: "sam", at },
    }),
  ]);
  expect((await sam.call(`/v1/decisions?runId=${refused}`)).body).toEqual({ waits: [body.waits[1]], total: 1 });
  expect((await sam.call("/v1/waits")).body.total).toBe(0);
  expect((await ada.call("/v1/decisions")).status).toBe(403);

  server.child.kill("SIGTERM");
  await server.exited;
  const { stdout } = await cli(["waits", "--decided"], { cwd });
  expect(stdout).toContain(`main (deleted; key ${approved.body.output.key})`);
  expect(stdout).toContain("approved by sam");
  const files = readdirSync(join(cwd, ".conclave"), { recursive: true, withFileTypes: true });
  const stored = files.filter((file) => file.isFile()).map((file) => readFileSync(join(file.parentPath, file.name)));
  expect(["sam", "walrus"].map((word) => stored.some((bytes) => bytes.includes(word)))).toEqual([true, false]);
});

test("a customer who uses a run's key again cannot replace the decision that was kept", async () => {
  const { ada, sam } = await servedWithAuth(stages({ use: () => "paid", approval: true }));
  const outcomes = async () => (await sam.call("/v1/decisions")).body.waits.map((wait: any) => wait.decision.outcome);
  await sam.call(`/v1/runs/${await pause(ada, { runId: "k" })}/approve`, {});
  await ada.delete("/v1/conversations/c");
  await sam.call(`/v1/runs/${await pause(ada, { runId: "k" })}/approve`, { reject: true });
  expect(await outcomes()).toEqual(["approved", "rejected"]);
  await ada.delete("/v1/conversations/c");
  expect(await outcomes()).toEqual(["approved", "rejected"]);
});

test("a conversation is not deleted while its approved refund is being paid", async () => {
  const [entered, release, paid] = [gate(), gate(), [] as string[]];
  const refund = async (_: unknown, ctx: any) => {
    await (entered.open() ?? release);
    if (!ctx.signal.aborted) paid.push(ctx.idempotencyKey);
    return "paid";
  };
  const { ada, sam } = await servedWithAuth(stages({ use: refund, approval: true }));
  const approving = sam.call(`/v1/runs/${await pause(ada)}/approve`, {});
  await entered;
  const refusal = await ada.delete("/v1/conversations/c");
  expect([refusal.status, await refusal.json()]).toMatchObject([409, { error: { code: "CONFLICT", retryable: true } }]);
  release.open();
  expect((await approving).body).toMatchObject({ output: "paid" });
  expect((await ada.delete("/v1/conversations/c")).status).toBe(200);
  expect((await sam.call("/v1/decisions")).body.waits.map((wait: any) => wait.idempotencyKey)).toEqual(paid);
});

test("an approved call that sleeps holds up a deletion until its run is cancelled, and a later wait does not", async () => {
  const later = (_: unknown, ctx: any) => ctx.sleep("14d");
  const agents = {
    slow: { use: later, approval: true },
    quick: { mode: "pipeline", stages: [{ agent: "refund", approval: true }, "survey"] },
    refund: () => "paid",
    survey: later,
  };
  const app = await start({ agents });
  for (const agent of ["slow", "quick"]) {
    await app.run(1, { agent, runId: agent, ...CHAT });
    await app.runs.approve(agent);
  }
  await expect(app.conversations.delete(CHAT)).rejects.toThrow(/run slow .* approved/);
  expect((await app.runs.get("quick")).status).toBe("paused");
  await app.runs.cancel("slow");
  await app.conversations.delete(CHAT);
  const succeeded = (await app.runs.decisions()).waits.map((wait: any) => [wait.runId, wait.succeeded]);
  expect([(await app.runs.list()).runs, Object.fromEntries(succeeded)]).toEqual([[], { slow: false, quick: true }]);
});

test("whichever of an approval and a deletion in another process is first, a payment is whole and has its record", async () => {
  const [begun, paid] = [[] as string[], [] as string[]];
  const refund = async (_: unknown, ctx: any) => {
    begun.push(ctx.idempotencyKey);
    await new Promise((resolve) => setTimeout(resolve, 5));
    return ctx.signal.aborted || paid.push(ctx.idempotencyKey);
  };
  const [config, dir] = [{ store: "sqlite", ...stages({ use: refund, approval: true }) }, project()];
  const [app, other] = [await start(config, { dir }), await start(config, { dir })];
  const after = async (turns: number) => {
    for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
  };
  for (let lead = -10; lead <= 10; lead++) {
    const { runId } = await app.run(1, CHAT);
    const approving = after(lead).then(() => app.runs.approve(runId).catch((error) => ({ ok: false, error })));
    await after(-lead).then(() => until(() => other.conversations.delete(CHAT).then(() => true)));
    expect((await approving).ok).toBe(paid.some((key) => key.startsWith(runId)));
  }
  const { waits } = await app.runs.decisions();
  expect([begun, waits.flatMap((wait: any) => (wait.usedAt ? wait.idempotencyKey : []))]).toEqual([paid, paid]);
});

async function deleted(config = {}) {
  const ask = async (_: unknown, ctx: any) => [
    await ctx.question({ text: "Which lamp?" }),
    await ctx.question({ text: "Refund the lamp?", to: "staff" }),
  ];
  const app = await start({ record: true, agents: { main: ask, other: () => 1 }, ...config });
  for (const [user, conversation] of ["uc", "ud", "vc", "vd"]) {
    const { runId } = await app.run(1, { user, conversation, runId: `${user}${conversation}` });
    await app.runs.answer(runId, "the red lamp");
    await app.runs.answer(runId, true, { by: "sam" });
    await app.conversations.delete({ user, conversation: conversation as string });
  }
  return { app, kept: async () => (await app.runs.decisions()).waits.map(({ runId }) => runId) };
}

test("a yes or no from staff is kept too, until the operator forgets its run, conversation or user", async () => {
  const { app, kept } = await deleted();
  expect((await app.runs.decisions({ runId: "uc" })).waits).toMatchObject([
    { kind: "question", text: "", decision: { by: "sam", answer: true } },
  ]);
  await app.runs.delete("uc");
  await expect(app.runs.delete("uc")).rejects.toMatchObject({ code: "NOT_FOUND" });
  expect(await kept()).toEqual(["ud", "vc", "vd"]);
  await app.forget({ conversation: "c" });
  expect(await kept()).toEqual(["ud", "vd"]);
  await app.forget({ user: "u" });
  expect(await kept()).toEqual(["vd"]);
});

test("forgetting a run, a user or a conversation reads no decision of another's", async () => {
  const read: string[] = [];
  const { app, kept } = await deleted();
  const store = await app.store();
  const [list, get] = [store.list.bind(store), store.get.bind(store)];
  const note = <T>(found: T) => {
    read.push(JSON.stringify(found));
    return found;
  };
  store.list = (...query) => list(...query).then(note);
  store.get = (...query) => get(...query).then(note);
  await app.runs.delete("uc");
  await app.forget({ user: "u" });
  await app.forget({ conversation: "c" });
  const hasRead = (runId: string) => read.some((text) => text.includes(`"runId":"${runId}"`));
  expect(["uc", "ud", "vc", "vd"].map(hasRead)).toEqual([true, true, true, false]);
  expect(await kept()).toEqual(["vd"]);
});

test("retention ends what was kept", async () => {
  const { app, kept } = await deleted({ retention: "500ms" });
  const store = await app.store();
  const listed = () => store.list(["kept-of", "user", "v"]);
  expect([await kept(), await listed()]).toEqual([
    expect.arrayContaining(["vd"]),
    expect.arrayContaining([expect.anything()]),
  ]);
  await until(async () => (await app.run(1, { agent: "other" })) && (await kept()).length === 0);
  await until(async () => (await listed()).length === 0);
});

test("a run that version 0.1 paused after an approved call does not keep its conversation from being deleted", async () => {
  const pay = { use: () => "paid", approval: true };
  const app = await start({
    plugins: { pay, mail: pay },
    agents: { main: { mode: "pipeline", stages: ["pay", "mail"] } },
  });
  await app.run("lamp", { ...CHAT, runId: "r" });
  await app.runs.approve("r");
  const store = await app.store();
  const { decided: _, ...record } = (await store.get(["runs"], "r"))!.value as any;
  await store.put(["runs"], "r", record);
  await app.conversations.delete(CHAT);
  expect((await app.runs.decisions()).waits).toMatchObject([{ plugin: "pay", succeeded: true }]);
});
