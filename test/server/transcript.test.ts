import { join } from "node:path";
import type { ConversationMessage } from "conclave-agents";
import { expect, test } from "vitest";
import { project, start, until } from "../support.js";
import { echo } from "./support.js";

const desk = {
  record: true,
  agents: {
    main: { mode: "router", routes: { refunds: { match: ["refund"] } }, fallback: "general" },
    refunds: { use: () => "paid", approval: true },
    general: { use: echo },
  },
};
const ada = { user: "ada", conversation: "c" };
const said = (messages: ConversationMessage[]) => messages.map(({ role, content }) => [role, content]);

test("a transcript has one user's turns, staff messages and late outcomes, in order", async () => {
  const app = await start(desk);
  await app.run("hello", ada);
  await app.run("not hers", { ...ada, user: "bob" });
  const { runId } = await app.run("refund me", ada);
  for (const _ of [1, 2]) await app.conversations.append(ada, { role: "staff", content: "On it", key: "once" });
  await app.runs.approve(runId);
  const messages = await app.conversations.read(ada);
  expect(said(messages)).toEqual([
    ["user", "hello"],
    ["assistant", "hello"],
    ["user", "refund me"],
    ["staff", "On it"],
    ["assistant", "paid"],
  ]);
  expect(messages.at(-1)).toMatchObject({ runId, status: "done", route: { agent: "refunds", by: "rule" } });
});

test("each conversation is listed once across pages, the latest first", async () => {
  const app = await start(desk);
  for (const conversation of "abcab") await app.run("hi", { user: "ada", conversation });
  await app.run("hi", { user: "bob", conversation: "a" });
  await app.run("in no conversation", { user: "ada" });
  for (const [user, expected] of [
    [undefined, ["bob a", "ada b", "ada a", "ada c"]],
    ["ada", ["ada b", "ada a", "ada c"]],
  ] as const) {
    const first = await app.conversations.list({ user, limit: 2 });
    const second = await app.conversations.list({ user, after: first.next });
    const all = [...first.conversations, ...second.conversations];
    expect(all.map((each) => `${each.user} ${each.conversation}`)).toEqual(expected);
  }
});

test("a follower hears what another orchestrator on its store adds", async () => {
  const config = { ...desk, store: { use: "sqlite", config: { path: join(project(), "db") } } };
  const [here, there] = [await start(config), await start(config)];
  const { runId } = await there.run("refund me", ada);
  const live = here.conversations.follow(ada, { after: `${runId}/input` });
  expect((await live.next()).value).toMatchObject({ status: "paused" });
  await there.conversations.append(ada, { role: "staff", author: "sam", content: "On it" });
  expect((await live.next()).value).toMatchObject({ author: "sam", content: "On it" });
  await there.runs.approve(runId);
  expect((await live.next()).value).toMatchObject({ content: "paid" });
});

test("added messages are masked, forgotten with their user, and expire", async () => {
  const app = await start({ ...desk, middleware: ["redact"], retention: "300ms" });
  const bob = { ...ada, user: "bob" };
  for (const id of [ada, bob]) await app.conversations.append(id, { role: "staff", content: "Mail sam@example.com" });
  await app.forget({ user: "ada" });
  expect(await app.conversations.read(ada)).toEqual([]);
  expect((await app.conversations.read(bob))[0]?.content).toMatch(/^Mail [^@]+$/);
  await until(async () => {
    await app.run("a run starts the sweep");
    return (await app.conversations.read(bob)).length === 0;
  });
});
