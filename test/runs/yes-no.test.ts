import type { Context } from "conclave-agents";
import { expect, test } from "vitest";
import { start } from "../support.js";

async function asked(schema: object = { type: "boolean" }) {
  const main = (_: unknown, ctx: Context) => ctx.question({ text: "Refund it?", schema: { ...schema } });
  const app = await start({ record: true, agents: { main } });
  const reply = async (text: string) => {
    await app.run("hello", { conversation: text });
    const result = await app.run(text, { conversation: text });
    return result.ok ? result.output : result.details.refused;
  };
  const replies = async (texts: string[]) =>
    Object.fromEntries(await Promise.all(texts.map(async (text) => [text, await reply(text)])));
  return { app, replies };
}

const all = (texts: string[], value: unknown) => Object.fromEntries(texts.map((text) => [text, value]));

test("a plain yes is read in many languages, as people type it", async () => {
  const texts = [
    ...["yes", "Y", "okay, please", "Yes!!", "yes, go ahead", "yesss", "Yes please 🙏", "ＹＥＳ", "👍", "👍🏽", "✔️"],
    ...["sí", "si\u0301", "¡Sí, por favor!", "sim", "Oui, merci.", "d’accord", "ja", "Ja, bitte", "Да", "evet"],
    ...["是的", "好的，谢谢。", "はい、お願いします", "네", "نعم", "\u200fنَعَم", "כן", "जी हाँ।", "ใช่ครับ", "tak proszę"],
  ];
  expect(await (await asked()).replies(texts)).toEqual(all(texts, true));
});

test("so is a plain no", async () => {
  const texts = [
    ...[
      "no",
      "N",
      "no, thank you",
      "Nope!",
      "nooo",
      "no no",
      "of course not",
      "👎",
      "No, gracias",
      "claro que no",
      "não",
    ],
    ...["non merci", "Nein danke", "нет, спасибо", "HAYIR", "不是", "不可以", "不用了，谢谢", "いいえ", "아니요"],
    ...["لا شكراً", "नहीं", "ไม่ใช่ค่ะ"],
  ];
  expect(await (await asked()).replies(texts)).toEqual(all(texts, false));
});

test("a hedged, mixed or two-faced answer is asked for again", async () => {
  const texts = [
    ...["yes but only one", "no problem", "yeah no", "yes?", "¿sí", "نعم؟", "yes...", "yes…", "not ok", "yeah right"],
    ...[
      "no, go ahead",
      "don't do it",
      "да нет",
      "是不是",
      "不是不可以",
      "好吗",
      "不，可以",
      "có không",
      "👍👎",
      "yes 🙄",
      "yes, 1",
    ],
    ...["tak", "ne", "nai", "jo", "iya", "ja ja", "merci", "please", "大丈夫", "day", "!"],
  ];
  expect(await (await asked()).replies(texts)).toEqual(all(texts, 'must be "yes" or "no"'));
});

test("the words stay text for a question that takes text, and are read in a typed answer", async () => {
  expect(await (await asked({ type: "string" })).replies(["oui"])).toEqual({ oui: "oui" });
  const { app } = await asked();
  const { runId } = await app.run("hello");
  await expect(app.runs.answer(runId, "oui")).rejects.toMatchObject({ code: "INVALID_INPUT" });
  expect(await app.runs.answer(runId, "oui", { typed: true })).toMatchObject({ output: true });
});
