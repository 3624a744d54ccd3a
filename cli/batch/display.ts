import type { Json, Result } from "../../index.js";
import { asText, oneLine, styled } from "../print.js";

export type Outcome = { input: Json | undefined; result: Result };

/** One row with its route, confidence and reply. `placements` says where each agent runs. */
export function forPeople({ input, result }: Outcome, placements: Map<string, string>): string {
  const { agent, confidence, by } = result.details;
  const lines = [styled("bold", oneLine(input, 160))];
  if (typeof agent === "string") {
    const facts = [
      typeof confidence === "number" && `${Math.round(confidence * 100)}% confident`,
      by && `by ${asText(by)}`,
      `ran: ${placements.get(agent)}`,
    ];
    lines.push(`  → ${styled("cyan", asText(agent))} ${styled("dim", `(${facts.filter(Boolean).join(", ")})`)}`);
  }
  const reply = result.ok
    ? asText(result.output)
    : `${styled("red", result.error.code)}: ${asText(result.error.message)}`;
  return `${[...lines, reply.replace(/^/gm, "  ")].join("\n")}\n`;
}

export class Progress {
  done = 0;
  failed = 0;
  private readonly startedAt = Date.now();
  private readonly timer: NodeJS.Timeout | undefined;

  /** `isQuiet` is true when the results are not being printed to the terminal. */
  constructor(isQuiet: boolean) {
    if (isQuiet && process.stderr.isTTY) this.timer = setInterval(() => process.stderr.write(`\r\x1b[K${this}`), 200);
  }

  count(ok: boolean): void {
    this.done++;
    if (!ok) this.failed++;
  }

  finish(): void {
    clearInterval(this.timer);
    console.error(`${this.timer ? "\r\x1b[K" : ""}${styled("dim", String(this), process.stderr)}`);
  }

  toString(): string {
    return `${this.done} ${this.done === 1 ? "row" : "rows"}, ${this.failed} failed, ${((Date.now() - this.startedAt) / 1000).toFixed(1)} s`;
  }
}
