// What the three members share: reading a problem, and taking part in the debate. Each brings its own method.
export type Operation = "+" | "-" | "×" | "÷";

/** A number in the problem, with the word after it: 12 eggs. */
export type Quantity = { amount: number; unit: string };
export type Problem = { words: string[]; quantities: [Quantity, Quantity] };

/** How strongly a method favours each operation, and why. */
export type Opinion = { scores: Partial<Record<Operation, number>>; reason: string };

type Reply = { answer: number; confidence: number; reason: string };
/** Text, or a row with a `question`. After round 1 it comes with the others' replies; a model's is text. */
export type Input = string | { question: Input; others?: (Reply | string)[] };

const NUMBER = /\d+(?:,\d{3})*(?:\.\d+)?/g;
const QUANTITY = new RegExp(`(${NUMBER.source})\\s*([a-z]*)`, "g");
/** No method rules an operation out altogether. */
const DOUBT = 0.25;

export function wordsOf(text: string): string[] {
  return text.toLowerCase().match(/[a-z]+/g) ?? [];
}

/** Gives null, which abstains, unless the question has exactly two numbers. */
export function solve(input: Input, method: (problem: Problem) => Opinion): Reply | null {
  const question = textOf(input);
  const others = (typeof input === "object" && input?.others) || [];
  const [first, second, third] = [...question.toLowerCase().matchAll(QUANTITY)].map(([, digits = "", unit = ""]) => ({
    amount: toNumber(digits),
    unit,
  }));
  if (!first || !second || third) return null;

  const { scores, reason } = method({ words: wordsOf(question), quantities: [first, second] });
  const [large, small] = [Math.max(first.amount, second.amount), Math.min(first.amount, second.amount)];
  const results = { "+": large + small, "-": large - small, "×": large * small, "÷": large / small };
  const options = Object.entries(results)
    .filter(([, result]) => Number.isFinite(result))
    .map(([operation, result]) => {
      const answer = Number(result.toFixed(2));
      const own = DOUBT + (scores[operation as Operation] ?? 0);
      // A colleague's answer counts for more the surer they are, but only in proportion to this method's own view.
      const belief = others.reduce((sum, other) => sum * (1 + 2 * backing(other, answer)), own);
      return { answer, own, belief, working: `${large} ${operation} ${small}` };
    });

  const best = options.reduce((a, b) => (b.belief > a.belief ? b : a));
  const total = options.reduce((sum, { belief }) => sum + belief, 0);
  const wasPersuaded = best !== options.reduce((a, b) => (b.own > a.own ? b : a));
  return {
    answer: best.answer,
    confidence: Number((best.belief / total).toFixed(2)),
    reason: `${best.working}: ${wasPersuaded ? "the others persuaded me" : reason}`,
  };
}

function textOf(input: Input | undefined): string {
  return typeof input === "object" ? textOf(input?.question) : String(input);
}

function backing(reply: Reply | string, answer: number): number {
  if (typeof reply !== "string") return reply.answer === answer ? reply.confidence : 0;
  return Number(toNumber(reply.match(NUMBER)?.at(-1) ?? "NaN") === answer);
}

function toNumber(digits: string): number {
  return Number(digits.replaceAll(",", ""));
}
