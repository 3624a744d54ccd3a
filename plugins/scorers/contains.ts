import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { cellItems, cellText } from "./cells.js";
import type { PureScorer } from "./scorer.js";

const config = z.strictObject({
  text: z.union([z.string(), z.array(z.string())]).optional(),
  absent: z.boolean().default(false),
});

const fold = (value: Json) => cellText(value).normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

export default {
  description: "Passes if the output holds every expected phrase, in any letter case",
  config,
  execute({ output, expected }, { config: { text, absent } }) {
    const phrases = text === undefined ? cellItems(expected) : [text].flat();
    // Every text contains the empty one, so a blank cell would pass whatever the agent said.
    if (phrases.length === 0 && !absent) throw new ConclaveError("INVALID_INPUT", "there is no phrase to look for");
    const said = fold(output);
    const wrong = phrases.filter((phrase) => said.includes(fold(phrase)) === absent);
    if (wrong.length === 0) return true;
    const reason = `${absent ? "has" : "lacks"} ${wrong.map((phrase) => JSON.stringify(phrase)).join(", ")}`;
    return { pass: false, score: 1 - wrong.length / phrases.length, reason };
  },
} satisfies PureScorer<z.output<typeof config>>;
