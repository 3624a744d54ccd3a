import { describe, expect, test } from "vitest";
import { desk, EXAMPLES, ROUTES } from "./desk.js";

const OFF_TOPIC = "How do I bake sourdough bread?";

describe("rules", () => {
  test("a rule decides before the classifier, in any letter case", async () => {
    const app = await desk();
    const { details } = await app.run("/Billing where is my package");
    expect(details).toEqual({ agent: "billing", label: "billing", confidence: 1, by: "rule", candidates: [] });
  });

  test("a router of rules alone falls back when none matches", async () => {
    const app = await desk({ routes: { billing: { match: ["^\\p{Sc}", "a\\-b"] }, tech: null } });
    expect(await app.run("€5")).toMatchObject({ output: "billing" });
    expect(await app.run("a-b")).toMatchObject({ output: "billing" });
    expect(await app.run("hello")).toMatchObject({ output: "human", details: { by: "fallback", label: null } });
  });
});

describe("input", () => {
  test("an object is routed by its text, and passed on whole", async () => {
    const app = await desk({ field: "body" }, { billing: (input: unknown) => input });
    const input = { id: 7, Body: "I want a refund" };
    expect(await app.run(input)).toMatchObject({ output: input });
  });

  test.each([[{ txt: "refund" }], [null], [["refund"]], [{ text: null }]])("%j is refused", async (input) => {
    const app = await desk();
    expect(await app.run(input)).toMatchObject({ error: { code: "INVALID_INPUT" } });
  });

  test("a huge message is routed by its start", async () => {
    const app = await desk();
    expect(await app.run("I want a refund. ".repeat(500_000))).toMatchObject({ output: "billing" });
  });
});

describe("the classifier", () => {
  test.each([
    ["you charged me two times", "billing"],
    ["please send the invoices for March", "billing"],
    ["I forgot my PASSWORD", "tech"],
    ["Since yesterday's update the app crashes whenever I upload a photo from my gallery", "tech"],
    ["when will my order arrive", "shipping"],
  ])("sends %j to %s", async (text, agent) => {
    const app = await desk();
    expect(await app.run(text)).toMatchObject({ output: agent, details: { agent, label: agent, by: "classifier" } });
  });

  test("gives the runners-up, best first", async () => {
    const details: any = (await (await desk()).run("I want a refund")).details;
    expect(details.candidates.map((each: any) => each.agent).sort()).toEqual(["shipping", "tech"]);
    expect(details.confidence).toBeGreaterThan(details.candidates[0].confidence);
    expect(details.candidates[0].confidence).toBeGreaterThanOrEqual(details.candidates[1].confidence);
  });

  test.each([OFF_TOPIC, "Where is the nearest beach", "who are you", "asdf qwer", "今天天气怎么样", "12345", ""])(
    "%j falls back, and keeps its best label",
    async (text) => {
      const { details } = await (await desk()).run(text);
      expect(details).toMatchObject({ agent: "human", by: "fallback" });
      expect(Object.keys(EXAMPLES)).toContain(details.label);
    },
  );

  test("off-topic messages fall back among 150 labels of 100 examples", async () => {
    const word = (n: number) =>
      [...String(n * 7919 + 1e6)]
        .reverse()
        .map((digit) => "bakoridume"[Number(digit)])
        .join("");
    const openings = ["how do I", "where is the", "what is my", "can you", "tell me about"];
    const example = (label: number, i: number) =>
      `${openings[i % 5]} ${word(label * 20 + (i % 7))} ${word(label * 20 + 7 + (i % 11))}`;
    const examples = Array.from({ length: 15_000 }, (_, i) => ({
      text: example(i % 150, Math.floor(i / 150)),
      label: `topic_${i % 150}`,
    }));
    const app = await desk({ examples, routes: { tech: { labels: "topic_*" } } });
    expect((await app.run(example(42, 101))).details).toMatchObject({ label: "topic_42", by: "classifier" });
    for (const text of [OFF_TOPIC, "where is the nearest beach", "tell me about Rome", "what is my horoscope"]) {
      expect(await app.run(text)).toMatchObject({ output: "human" });
    }
  });

  test.each([
    ["Chinese", ["我被重复扣款了", "怎么申请退款"], ["我的包裹在哪里", "快递要几天"], "包裹丢了", "怎么做红烧肉"],
    [
      "Japanese",
      ["返金してください", "請求書が欲しい"],
      ["荷物が届かない", "配送はいつですか"],
      "荷物はどこ",
      "天気はどう",
    ],
    ["Thai", ["ขอคืนเงิน", "ต้องการใบเสร็จ"], ["พัสดุอยู่ที่ไหน", "ยังไม่ได้รับพัสดุ"], "พัสดุหาย", "วันนี้อากาศดี"],
    [
      "French",
      ["je veux un remboursement", "ma facture"],
      ["où est mon colis", "délai de livraison"],
      "DELAI du colis",
      "où est la mer",
    ],
  ])("reads %s", async (_, billing, shipping, parcel, offTopic) => {
    const app = await desk({ routes: { billing: { examples: billing }, shipping: { examples: shipping } } });
    expect(await app.run(parcel)).toMatchObject({ output: "shipping" });
    expect(await app.run(offTopic)).toMatchObject({ output: "human" });
  });

  test("small talk can be a route", async () => {
    const app = await desk({ routes: { ...ROUTES, chat: { examples: ["hello", "thank you"] } } }, { chat: () => "hi" });
    expect(await app.run("Thank you!")).toMatchObject({ output: "hi" });
  });
});

describe("with no fallback", () => {
  test("the best guess stands, with its low confidence", async () => {
    const { ok, details } = await (await desk({ fallback: undefined })).run(OFF_TOPIC);
    expect({ ok, by: details.by }).toEqual({ ok: true, by: "classifier" });
    expect(details.confidence).toBeLessThan(0.3);
  });

  test.each([{ threshold: 0.5 }, { routes: { billing: { match: "refund" } } }])("%j refuses it", async (router) => {
    const result = await (await desk({ ...router, fallback: undefined })).run(OFF_TOPIC);
    expect(result).toMatchObject({ error: { code: "NOT_FOUND" }, details: { agent: null } });
  });
});

describe("the model", () => {
  async function withModel(text: string, router = {}) {
    const prompts: any[] = [];
    const llm = ({ messages }: any) => prompts.push(messages) && { text };
    return Object.assign(await desk({ model: "llm", ...router }, { llm }), { prompts });
  }

  test("is not asked when a rule or the classifier is sure", async () => {
    const app = await withModel("tech");
    await app.run("/billing");
    await app.run("I want a refund");
    expect(app.prompts).toEqual([]);
  });

  test("sees the candidates with their descriptions and nearest examples", async () => {
    const app = await withModel("billing", { threshold: 1 });
    await app.run("cancel my subscription");
    const [system, user] = app.prompts[0];
    expect(system.content).toContain('- billing: Charges and refunds\n  e.g. "How do I cancel my subscription"');
    expect(user).toEqual({ role: "user", content: "cancel my subscription" });
  });

  test.each([
    "billing",
    "['billing']",
    " **Billing.**\n",
    '```json\n{"route": "billing"}\n```',
    "Category: billing",
    "<think>tech?</think>billing",
  ])("may answer %j", async (answer) => {
    const { details } = await (await withModel(answer)).run(OFF_TOPIC);
    expect(details).toMatchObject({ agent: "billing", label: "billing", by: "model" });
  });

  test.each(["none", "", "sales", "not billing", "['billing', 'tech']", "llm"])("%j falls back", async (answer) => {
    const { details } = await (await withModel(answer)).run(OFF_TOPIC);
    expect(details).toMatchObject({ agent: "human", by: "fallback" });
  });

  test("can choose a route that has no examples", async () => {
    const app = await withModel("tech", { routes: { billing: ROUTES.billing, tech: { description: "Faults" } } });
    expect(await app.run("the screen is blank")).toMatchObject({ output: "tech", details: { by: "model" } });
  });

  test("that fails falls back, with a warning", async () => {
    const app = await desk({ model: "llm" }, { llm: () => Promise.reject(new Error("down")) });
    expect(await app.run(OFF_TOPIC)).toMatchObject({ output: "human" });
    expect(JSON.stringify(app.logs)).toContain("could not choose a route");
  });
});
