import type { Prediction } from "./classifier/classifier.js";
import { functionWordLists } from "./classifier/function-words.js";
import { wordsOf } from "./classifier/words.js";
import type { RouterConfig } from "./config.js";
import type { Candidate, Option } from "./decision.js";

const QUESTION = "Which of these is your message about?";
/** The router asks when no desk is as likely as `sure`, and two or three that reach `each` together reach `sure`. */
const LIKELY = { sure: 0.7, each: 0.12 };
const MOST_OFFERED = 3;
/** Below this familiarity a message is more likely for no desk than for one of several. */
const FAMILIAR = 0.5;
const ORDINALS = [
  /\b(?:first|1st|former)\b|^one\b|第一/,
  /\b(?:second|2nd|two)\b|第二/,
  /\b(?:third|3rd|three)\b|第三/,
];
const REFUSAL = /\b(?:neither|none|something else)\b|^no\W*$|都不/;

/** The desks to ask the customer about, each with its best label, or none if there is nothing to ask. */
export function plausibleDesks(
  { probabilities, familiarity }: Prediction,
  candidateOf: (label: number) => Candidate,
  { routes }: RouterConfig,
): Option[] {
  if (familiarity < FAMILIAR) return [];
  const desks = new Map<string, { best: Candidate; labels: string[]; total: number }>();
  for (const [label, probability] of probabilities.entries()) {
    const candidate = candidateOf(label);
    const desk = desks.get(candidate.agent) ?? { best: candidate, labels: [], total: 0 };
    if (candidate.confidence > desk.best.confidence) desk.best = candidate;
    desk.labels.push(candidate.label);
    desk.total += probability;
    desks.set(candidate.agent, desk);
  }
  const likely = [...desks.values()]
    .filter(({ best, total }) => total >= LIKELY.each && Object.hasOwn(routes, best.agent))
    .sort((a, b) => b.total - a.total)
    .slice(0, MOST_OFFERED);
  const together = likely.reduce((sum, { total }) => sum + total, 0);
  return together >= LIKELY.sure && likely.every(({ total }) => total < LIKELY.sure)
    ? likely.map(({ best, labels }) => ({ ...best, labels }))
    : [];
}

export function questionFor(offered: Candidate[], config: RouterConfig): string {
  const options = offered.map(({ agent }, i) => `${i + 1}. ${config.routes[agent]?.description?.trim() || agent}`);
  return [openingOf(config), ...options].join("\n");
}

export function openingOf({ clarify }: RouterConfig): string {
  return typeof clarify === "string" ? clarify : QUESTION;
}

/** The option that an answer names, by its number or by words of its description. `null` means none of them. */
export function namedOption(
  answer: string,
  offered: Candidate[],
  { routes }: RouterConfig,
): Candidate | null | undefined {
  const words = wordsOf(answer);
  const said = answer.normalize("NFKC").toLowerCase().trim();
  if (REFUSAL.test(said)) return null;
  // In "I was charged 2 times", or "my first order", the number is not a choice.
  const isListed = (word: string) => functionWordLists().some((list) => list.has(word));
  const isShort = words.length <= 4 && words.filter((word) => !isListed(word) && word !== "option").length <= 1;
  const digit =
    /^\W*([1-3])(?:[.):,-](?!\d)|$)/.exec(said)?.[1] ??
    (isShort ? words.find((word) => /^[1-3]$/.test(word)) : undefined);
  if (digit) return offered[Number(digit) - 1];

  const stemOf = (word: string) => word.replace(/s$/, "").slice(0, 5);
  const stems = offered.map(
    ({ agent }) => new Set(wordsOf(`${agent} ${routes[agent]?.description ?? ""}`).map(stemOf)),
  );
  const telling = words.filter((word) => word.length > 4 || !isListed(word) || words.length === 1).map(stemOf);
  const shared = stems.map((own) => telling.filter((stem) => own.has(stem)).length);
  const most = Math.max(...shared);
  if (most > 0 && shared.indexOf(most) === shared.lastIndexOf(most)) return offered[shared.indexOf(most)];
  if (!isShort) return undefined;
  return /\b(?:last|latter)\b/.test(said) ? offered.at(-1) : offered[ORDINALS.findIndex((each) => each.test(said))];
}
