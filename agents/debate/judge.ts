import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import { isJsonObject, type Json } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import { withoutThoughts } from "../loop/text.js";
import { answerKey, asObject, readAnswer } from "./answer.js";
import type { Ruling } from "./details.js";

/** One of the answers still in dispute, with the replies that gave it. */
export type Candidate = { answer: Json; replies: Json[] };

const TASK = 'Choose the candidate that answers the question best. End with its id, as in "Answer: candidate 2".';

const CHOICE_FIELDS = ["winner", "choice", "best", "candidate", "id"];
/** Matches an explicit choice in the judge's reply, or an id alone on the last line. */
const VERDICT =
  /(?:\bI(?:'d|'ll| would| will)? (?:choose|pick|select|prefer|go with|vote for)|\b(?:answer|winner|choice|verdict|best(?: candidate)?)(?: is|\**:))[\s*"`]*candidate (\d+)\b(?!'s| (?:or|and) candidate)|(?:^|\n)[ #*"`]{0,8}candidate (\d+)[.*"`]*$/gi;

/**
 * Asks the judge in both orderings, because models tend to favour a position. If the judge fails, so does the debate.
 */
export async function askJudge(ctx: Context, judge: string, question: Json, forward: Candidate[]): Promise<Ruling[]> {
  const orders = [forward, forward.toReversed()];
  const replies = await Promise.all(
    orders.map((order, i) => {
      const candidates = order.map((candidate, place) => ({ id: `candidate ${place + 1}`, ...candidate }));
      return ctx.ask(judge, { task: TASK, question, candidates }, { step: `ruling ${i + 1}`, history: ctx.history });
    }),
  );
  const errors = replies.flatMap((reply) => (reply.ok ? [] : [reply.error]));
  if (errors.length) throw ConclaveError.from(errors.find(isInterruption) ?? errors[0]);

  return replies.map((reply, i) => {
    const output = reply.ok ? reply.output : null;
    return { reply: output, answer: chosen(output, orders[i] as Candidate[], question)?.answer ?? null };
  });
}

/** A judge may name a candidate by its id or repeat its answer. Prose that goes through the candidates chooses none. */
function chosen(reply: Json, candidates: Candidate[], question: Json): Candidate | undefined {
  const said = typeof reply === "string" ? withoutThoughts(reply) : "";
  const named = readAnswer(reply, true, question)?.key ?? "";
  const at = (place: string) => candidates[Number(place) - 1];
  const withKey = (key: string) => candidates.find(({ answer }) => answerKey(answer) === key);

  const verdict = [...said.matchAll(VERDICT)].at(-1)?.slice(1).find(Boolean);
  if (verdict) return at(verdict);
  const [, place, rest = ""] = /^candidate (\d+)\b(.*)/.exec(named) ?? [];
  if (place && (/^(?:,| [(–—-])/.test(rest) || !rest.includes("candidate "))) return at(place);
  // A bare number is an id only if it is nobody's answer.
  const found = withKey(answerKey(reply)) ?? withKey(named) ?? at(named);
  if (found) return found;
  const fields = isJsonObject(reply) ? reply : asObject(said);
  const choice = CHOICE_FIELDS.map((field) => fields?.[field]).find((value) => value != null);
  return choice === undefined ? undefined : chosen(choice, candidates, question);
}
