export type Candidate = { label: string; agent: string; confidence: number };

/** A desk that the customer may choose, with its likeliest label and all the labels that it takes. */
export type Option = Candidate & { labels: string[] };

/** A router's `details`. `agent` is null when nobody takes the message, and `label` when nothing gave it one. */
export type Decision = {
  agent: string | null;
  label: string | null;
  confidence: number;
  by: "rule" | "classifier" | "conversation" | "model" | "question" | "answer" | "handoff" | "fallback";
  candidates: Candidate[];
  /** When the router asks the customer: the desks that it offers. */
  offered?: Option[];
  /** When the message is the customer's answer: what they wrote before the question. */
  clarified?: string;
};

export const RUNNERS_UP = 3;

export function decide(
  { agent, label }: Pick<Decision, "agent" | "label">,
  by: Decision["by"],
  ranking: Candidate[],
  confidence = ranking.find((candidate) => candidate.label === label)?.confidence ?? 0,
): Decision {
  const others = ranking.slice(0, RUNNERS_UP + 1).filter((candidate) => candidate.label !== label);
  return { agent, label, confidence, by, candidates: others.slice(0, RUNNERS_UP) };
}
