import { expect, test } from "vitest";
import { project } from "../support.js";
import { desk, ROUTES } from "./desk.js";

const SUBJECTS = [
  /charge|refund|invoice|card|subscription|money/i,
  /app|log in|password|website|page|frozen/i,
  /package|order|delivery|shipping|tracking|courier/i,
];

/** Stands in for an encoder: one dimension for each subject, and the others for the text's letters. */
function encoder(subjects = SUBJECTS) {
  const texts: string[] = [];
  const vectorOf = (text: string) => {
    const letters = Array.from(
      { length: 64 },
      (_, i) => Math.sin((i + 1) * [...Buffer.from(text)].reduce((a, b) => a + b, 0)) / 16,
    );
    return [...subjects.map((subject) => Number(subject.test(text))), ...letters];
  };
  const use = ({ embed }: { embed: string[] }) => {
    if (embed.includes("refund, while the encoder is down")) throw new Error("it is down");
    texts.push(...embed);
    return { vectors: embed.map(vectorOf) };
  };
  return { texts, use };
}

test("a message that shares no word with the examples is routed by its meaning", async () => {
  const app = await desk({ embeddings: "mini" }, { mini: encoder().use });
  expect((await app.run("courier vanished")).details).toMatchObject({ agent: "shipping", by: "classifier" });
  expect((await app.run("How do I bake sourdough bread?")).output).toBe("human");
  expect((await (await desk()).run("courier vanished")).output).toBe("human");
});

test("descriptions alone are enough", async () => {
  const routes = { billing: { description: "Charges and refunds" }, shipping: { description: "Delivery" } };
  const app = await desk({ routes, embeddings: "mini" }, { mini: encoder().use });
  expect((await app.run("my money")).output).toBe("billing");
  expect((await app.run("the courier")).output).toBe("shipping");
});

test("only a new example is embedded, unless the model has changed", async () => {
  const dir = project();
  const embeddedAtStart = async (examples: object[], { texts, use } = encoder()) => {
    await desk({ embeddings: "mini", examples }, { mini: use }, dir);
    return texts.filter((text) => text === "frozen screen" || ROUTES.tech.examples.includes(text));
  };
  const added = [{ text: "frozen screen", label: "tech" }];
  expect(await embeddedAtStart([])).toHaveLength(5);
  expect(await embeddedAtStart(added)).toEqual(["frozen screen"]);
  expect(await embeddedAtStart(added, encoder([...SUBJECTS, /other/]))).toHaveLength(6);
});

test("words decide when the model fails on a message, and a model that cannot embed is named", async () => {
  const app = await desk({ embeddings: "mini" }, { mini: encoder().use });
  expect((await app.run("refund, while the encoder is down")).details.label).toBe("billing");
  expect(app.logs.some(({ msg }) => msg.includes("words alone decide"))).toBe(true);
  const wrong = await desk({ embeddings: "llm" }, { llm: () => ({ text: "hi" }) });
  expect(await wrong.run("refund")).toMatchObject({
    error: { message: expect.stringContaining("an embedding model?") },
  });
});
