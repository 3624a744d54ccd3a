import { describe, expect, it } from "vitest";
import { project, start } from "../support.js";

type Owner = { user?: string; conversation?: string; agent?: string; signal?: AbortSignal };

const ana = (conversation: string) => ({ user: "ana", conversation });

async function withRecall(config: any = {}, dir?: string) {
  const plugins = { recall: { use: "recall" }, ...config.plugins };
  const app = await start({ ...config, plugins }, { dir });
  const run = (op: string, text: string, owner: Owner): Promise<any> =>
    app.run({ op, text }, { agent: "recall", ...owner });
  return {
    app,
    remember: (text: string, owner: Owner) => run("remember", text, owner),
    search: async (text: string, owner: Owner) =>
      (await run("search", text, owner)).output.memories.map((memory: any) => memory.text),
  };
}

/** Recall with a scripted embedding model. */
const withModel = (embedder: (input: any) => unknown, limit = 5) => ({
  recall: { use: "recall", config: { model: "embedder", limit } },
  embedder: { use: embedder },
});
const byTopic = ({ embed }: { embed: string[] }) => ({
  vectors: embed.map((text) => [Number(/cat|pet/.test(text)), Number(/Lisbon|live/.test(text)), 0.1]),
});

describe.each(["file", "sqlite"])("recall on the %s store", (store) => {
  it("finds by words and by meaning after a restart", async () => {
    const dir = project();
    const config = { store, plugins: withModel(byTopic, 1) };
    const first = await withRecall(config, dir);
    for (const text of ["I have a cat", "I moved to Lisbon", "我对花生过敏"]) await first.remember(text, ana("monday"));
    await first.app.close();

    const { search } = await withRecall(config, dir);
    expect(await search("any pets?", ana("tuesday"))).toEqual(["I have a cat"]);
    expect(await search("where do I live?", ana("tuesday"))).toEqual(["I moved to Lisbon"]);
    expect(await search("能吃花生吗", ana("tuesday"))).toEqual(["我对花生过敏"]);
  });
});

it("keeps users apart", async () => {
  const { remember, search } = await withRecall();
  await remember("my tea is green", ana("chat"));
  await remember("my tea is black", { user: "ben", conversation: "chat" });
  expect(await search("tea", { user: "ana" })).toEqual(["my tea is green"]);
  expect(await search("tea", { user: "an", conversation: "chat" })).toEqual([]);
  expect(await search("tea", { conversation: "chat" })).toEqual([]);
});

it("shares nothing between runs that have no user, outside their conversation", async () => {
  const { remember, search } = await withRecall();
  await remember("green tea", { conversation: "one" });
  expect(await remember("black tea", {})).toMatchObject({ output: { remembered: false } });
  expect(await search("tea", { conversation: "one" })).toEqual(["green tea"]);
  for (const owner of [{ conversation: "two" }, {}]) expect(await search("tea", owner)).toEqual([]);
});

it("forgets with the conversation or the user", async () => {
  const { app, remember, search } = await withRecall();
  await remember("green tea", ana("one"));
  await remember("black tea", ana("two"));
  await app.forget(ana("one"));
  expect(await search("tea", ana("three"))).toEqual(["black tea"]);
  await app.forget({ user: "ana" });
  expect(await search("tea", ana("three"))).toEqual([]);
});

it("is not crowded out by repeats or by another plugin's memories", async () => {
  const { remember, search } = await withRecall({ plugins: { other: { use: "recall" } } });
  await remember("tea with milk and sugar", ana("first"));
  for (let n = 0; n < 30; n++) {
    await remember("tea", ana(`chat ${n}`));
    await remember(`tea ${n}`, { ...ana("first"), agent: "other" });
  }
  expect(await search("tea", ana("last"))).toEqual(["tea", "tea with milk and sugar"]);
});

it("gives the passage of a long text that matches", async () => {
  const { remember, search } = await withRecall();
  const filler = "Nothing of note happened. ".repeat(3000);
  await remember(`${filler}The key is under the flowerpot. ${filler}`, ana("one"));
  const [passage, ...others] = await search("flowerpot", ana("two"));
  expect([passage.includes("flowerpot"), passage.length <= 2000, others]).toEqual([true, true, []]);
});

it("says so when its model does not embed", async () => {
  const { remember } = await withRecall({ plugins: withModel(() => ({ text: "hello" })) });
  expect((await remember("tea", ana("one"))).error.message).toContain("is it an embedding model?");
});

it("writes nothing once its run is cancelled", async () => {
  const controller = new AbortController();
  const cancelling = (input: any) => {
    controller.abort();
    return byTopic(input);
  };
  const { remember, search } = await withRecall({ plugins: withModel(cancelling) });
  const result = await remember("a cat", { ...ana("one"), signal: controller.signal });
  expect(result).toMatchObject({ error: { code: "CANCELLED" } });
  expect(await search("cat", ana("one"))).toEqual([]);
});

it("gives an agent what its user said in another conversation", async () => {
  const app = await start({
    plugins: { memories: { use: "recall" }, llm: { use: ({ messages }: any) => ({ text: messages[0].content }) } },
    agents: { main: { model: "llm", instructions: "Help.", recall: "memories" } },
  });
  await app.run("I am allergic to peanuts", ana("monday"));
  const promptFor = async (user: string) => ((await app.run("Any peanut in this?", { user })) as any).output;
  expect(await promptFor("ana")).toContain("allergic to peanuts");
  expect(await promptFor("ben")).toBe("Help.");
});
