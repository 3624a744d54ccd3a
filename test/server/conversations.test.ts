import { expect, test } from "vitest";
import { type Bearer, servedWithAuth } from "./identities.js";
import { echo, parseEvents } from "./support.js";

const desk = {
  agents: {
    main: { mode: "router", routes: { refunds: { match: ["refund"] } }, fallback: "general" },
    refunds: { use: () => "paid", approval: true },
    general: { use: echo },
  },
};
const say = async ({ call }: Bearer, input: string) => (await call("/v1/runs", { input, conversation: "a/b" })).body;
const PATH = "/v1/conversations/a%2Fb";

/** Reads a stream until its text holds `awaited`. */
async function readUntil(response: Response, awaited: string): Promise<string> {
  let text = "";
  for await (const piece of response.body!.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (text.includes(awaited)) break;
  }
  return text;
}

test("a follower gets staff replies and late outcomes, and goes on from its last event", async () => {
  const { app, ada, sam } = await servedWithAuth(desk);
  const following = await ada.send(`${PATH}/events`);
  const { runId } = await say(ada, "refund me");
  const first = await readUntil(following, "waiting for approval");
  const lastEvent = [...first.matchAll(/^id: (.*)$/gm)].at(-1)![1];
  const resumed = await ada.send(`${PATH}/events`, undefined, { "last-event-id": lastEvent });
  await app.conversations.append({ user: "ada", conversation: "a/b" }, { role: "staff", content: "On it" });
  await sam.call(`/v1/runs/${runId}/approve`, {});
  const later = parseEvents(await readUntil(resumed, "paid"));
  expect(later.map(([, { content }]) => content)).toEqual(["On it", "paid"]);
});

test("staff read a customer's conversation with its routes, and find and count its runs", async () => {
  const { ada, bob, sam } = await servedWithAuth(desk);
  await say(ada, "where is my parcel");
  await say(bob, "refund me");
  const { messages } = (await sam.call(`${PATH}?user=ada`)).body;
  expect(messages).toMatchObject([{ role: "user" }, { route: { agent: "general", by: "fallback" } }]);
  expect((await sam.call("/v1/conversations")).body.conversations).toMatchObject([{ user: "bob" }, { user: "ada" }]);
  for (const query of ["words=PARCEL", "decidedBy=fallback", "answeredBy=general&since=2020-01-01", "user=ada"]) {
    expect((await sam.call(`/v1/runs?${query}`)).body.runs).toMatchObject([{ user: "ada", route: { by: "fallback" } }]);
  }
  expect((await sam.call("/v1/runs?since=yesterday")).status).toBe(400);
  expect((await ada.call("/v1/runs?decidedBy=fallback")).status).toBe(403);
  expect((await sam.call("/v1/totals")).body.days).toMatchObject([{ runs: 2, fallbacks: 1, waits: 1 }]);
});

test("deleting a conversation leaves those of other users that have its id", async () => {
  const { ada, bob, sam, operator } = await servedWithAuth(desk);
  for (const each of [ada, bob, operator]) await say(each, "hello");
  expect((await sam.delete(`${PATH}?user=bob`)).status).toBe(403);
  for (const each of [operator, ada]) expect((await each.delete(PATH)).status).toBe(200);
  const statuses = await Promise.all([ada, bob, operator].map(async ({ call }) => (await call(PATH)).status));
  expect(statuses).toEqual([404, 200, 404]);
});

test("with an empty user, staff read a conversation that has none, and a customer still gets only their own", async () => {
  const { operator, sam, ada } = await servedWithAuth({ agents: { main: { use: echo } } });
  await operator.call("/v1/runs", { input: "hi", conversation: "c" });
  const statuses = [sam, ada].map(async ({ call }) => (await call("/v1/conversations/c?user=")).status);
  expect(await Promise.all(statuses)).toEqual([200, 404]);
});
