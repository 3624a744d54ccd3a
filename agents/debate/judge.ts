import type { Context } from "../../protocol/context.js";
import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { answerKey, readAnswer } from "./answer.js";
import type { Ruling } from "./details.js";

/** One of the answers still in dispute, with the replies that gave it. */
export type Candidate = { answer: Json; replies: Json[] };

const TASK = 'Choose the candidate that answers the question best. End with its id, as in "Answer: candidate 2".';

/** Asks in both orders, because a model tends to favour a position. A judge that fails fails the debate. */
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
  const named = readAnswer(reply, true, question)?.key ?? "";
  const [, place, rest = ""] = /^candidate (\d+)\b(.*)/.exec(named) ?? [];
  if (place && (/^(?:,| [(–—-])/.test(rest) || !rest.includes("candidate "))) return candidates[Number(place) - 1];
  const withKey = (key: string) => candidates.find(({ answer }) => answerKey(answer) === key);
  return withKey(answerKey(reply)) ?? withKey(named);
}
