import { createHistogram } from "node:perf_hooks";
import type { Marker } from "../../plugins/scorers/answer.js";
import { cellText } from "../../plugins/scorers/cells.js";
import type { ErrorData } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Usage } from "../../protocol/plugin/context.js";
import { type Comparison, DebateTally } from "../debate.js";
import { RouterTally, type Routing } from "../router.js";
import { allAmong, entryOf, Rate, type Score } from "../statistics.js";
import type { Subject } from "../subjects.js";
import type { EvaluatedRow, EvaluateOptions } from "../types.js";
import { JudgeTally, type Judging } from "./judge.js";
import { type FailingMember, MemberTally } from "./members.js";

export type Mistake = { line: number; input: Json; expected: Json; got?: Json; error?: ErrorData; reason?: string };

export type Spread = { mean: number; p50: number; p95: number; max: number };

/** `accuracy` is the share that it passed. `failed` counts its own failures, and `usage` is its own. */
export type ScorerResult = Score & { name: string; mean: number; failed: number; firstError?: ErrorData; usage: Usage };

export type AgentResult = Score & {
  agent: string;
  /** The answers that were scored: one for each row and trial. */
  total: number;
  failed: number;
  /** Answers on which a scorer failed. They are left out of `total`. */
  unscored: number;
  /** The requests that the agent itself made, over all rows. */
  calls: number;
  callsPerRow: number;
  usage: Usage;
  /** Milliseconds for one row. */
  latency: Spread;
  scorers: ScorerResult[];
  /** For each k up to the trials: the chance that any of k trials is right (pass@k), and that all are (pass^k). */
  passes?: { k: number; any: Omit<Score, "correct">; all: Omit<Score, "correct"> }[];
  groups?: (Score & { name: string; total: number })[];
  judge?: Judging;
  debate?: Comparison;
  failingMembers?: FailingMember[];
  router?: Routing;
  mistakes: Mistake[];
};

const MAX_MISTAKES = 100;
const MAX_GROUPS = 1000;
const TARGET_ACCURACY = 0.98;

const noUsage = (): Usage => ({ inputTokens: 0, outputTokens: 0 });

function spend(total: Usage, { inputTokens, outputTokens, cost }: Usage = noUsage()): void {
  total.inputTokens += inputTokens;
  total.outputTokens += outputTokens;
  if (cost !== undefined) total.cost = (total.cost ?? 0) + cost;
}

type ScorerTally = { passes: Rate; sum: number } & Pick<ScorerResult, "failed" | "firstError" | "usage">;

/** Sums up one agent's rows as they come, in memory that does not grow with them. */
export class AgentTally {
  private readonly rate = new Rate();
  private readonly counts = { answers: 0, failed: 0, calls: 0 };
  private readonly usage = noUsage();
  private readonly microseconds = createHistogram();
  private readonly scorers = new Map<string, ScorerTally>();
  private readonly passes: { any: Rate; all: Rate }[];
  private readonly groups = new Map<string, Rate>();
  private readonly failures: Mistake[] = [];
  private readonly wrong: Mistake[] = [];
  private readonly members: MemberTally;
  private readonly router: RouterTally | undefined;
  private readonly debate: DebateTally | undefined;
  private readonly judge: JudgeTally | undefined;

  constructor(
    private readonly subject: Subject,
    mark: Marker,
    trials: number,
    private readonly options: EvaluateOptions,
  ) {
    const { pairwise, judge, expect, rescore, scorers, targetAccuracy = TARGET_ACCURACY } = options;
    const length = pairwise || trials === 1 ? 0 : trials;
    this.passes = Array.from({ length }, () => ({ any: new Rate(), all: new Rate() }));
    if (subject.isRouter && (expect || rescore) && !scorers?.length) this.router = new RouterTally(targetAccuracy);
    if (subject.debate && subject.isCompared) this.debate = new DebateTally(subject.debate.members, mark);
    this.members = new MemberTally(subject.debate !== undefined);
    if (pairwise || judge) this.judge = new JudgeTally(Boolean(pairwise));
  }

  /** Takes the trials of one case. */
  add(rows: EvaluatedRow[]): void {
    const [{ conversation, values }] = rows as [EvaluatedRow];
    const marks = rows.map(({ correct }) => correct).filter((mark) => mark !== null);
    this.rate.add(marks, conversation);
    const right = marks.filter(Boolean).length;
    for (const [i, { any, all }] of this.passes.slice(0, marks.length).entries()) {
      any.add([1 - allAmong(marks.length - right, marks.length, i + 1)], conversation);
      all.add([allAmong(right, marks.length, i + 1)], conversation);
    }
    if (this.options.by !== undefined) {
      const name = cellText(values[this.options.by] ?? null);
      const fits = this.groups.has(name) || this.groups.size < MAX_GROUPS;
      entryOf(this.groups, fits ? name : "(others)", () => new Rate()).add(marks, conversation);
    }
    for (const row of rows) this.count(row);
    for (const [name, { passes }] of this.scorers) {
      passes.add(
        rows.flatMap(({ scores }) => scores[name]?.pass ?? []),
        conversation,
      );
    }
    for (const part of [this.router, this.debate, this.members, this.judge]) part?.add(rows);
  }

  result(): AgentResult {
    const { counts, microseconds: times, rate } = this;
    const share = (each: Rate) => ({ accuracy: each.score().accuracy, interval: each.score().interval });
    const [mean, p50, p95, max] = [times.mean || 0, times.percentile(50), times.percentile(95), times.max];
    return {
      agent: this.subject.name,
      total: rate.count,
      ...rate.score(),
      failed: counts.failed,
      unscored: counts.answers - rate.count,
      calls: counts.calls,
      callsPerRow: counts.calls / counts.answers,
      usage: this.usage,
      latency: { mean: mean / 1000, p50: p50 / 1000, p95: p95 / 1000, max: max / 1000 },
      scorers: [...this.scorers].map(([name, { passes, sum, ...rest }]) => ({
        name,
        ...passes.score(),
        mean: sum / passes.count || 0,
        ...rest,
      })),
      passes: this.passes.length
        ? this.passes.map(({ any, all }, i) => ({ k: i + 1, any: share(any), all: share(all) }))
        : undefined,
      groups: this.groups.size
        ? [...this.groups].map(([name, group]) => ({ name, total: group.count, ...group.score() }))
        : undefined,
      judge: this.judge?.result(),
      debate: this.debate?.result(),
      failingMembers: this.members.result(),
      router: this.router?.result(),
      // Failures are listed first, since the score means little until they are fixed.
      mistakes: [...this.failures, ...this.wrong].slice(0, MAX_MISTAKES),
    };
  }

  private count(row: EvaluatedRow): void {
    const { line, input, expected, error, usage, latency, calls, scores, correct } = row;
    this.counts.answers++;
    this.counts.calls += calls;
    if (error) this.counts.failed++;
    spend(this.usage, usage);
    if (latency !== undefined) this.microseconds.record(Math.max(1, Math.round(latency * 1000)));
    for (const [name, verdict] of Object.entries(scores)) {
      const scorer: ScorerTally = entryOf(this.scorers, name, () => ({
        passes: new Rate(),
        sum: 0,
        failed: 0,
        usage: noUsage(),
      }));
      scorer.sum += verdict.score ?? 0;
      if (verdict.error) scorer.failed++;
      scorer.firstError ??= verdict.error;
      spend(scorer.usage, verdict.usage);
    }
    const list = error ? this.failures : this.wrong;
    if (correct !== false || list.length >= MAX_MISTAKES) return;
    list.push({ line, input, expected, ...(error ? { error } : { got: gotOf(row), reason: reasonOf(row) }) });
  }
}

/** What was compared with the expected value: a label, or else the output. */
export function gotOf({ label, output = null, scores }: EvaluatedRow): Json {
  return ("label" in scores || "answer" in scores ? label : undefined) ?? output;
}

/** What the scorers that did not pass an answer have to say. */
export function reasonOf({ scores }: EvaluatedRow): string | undefined {
  const all = Object.entries(scores);
  const remarks = all.flatMap(([name, { pass, reason, error }]) => {
    const remark = error?.message ?? reason ?? (all.length > 1 ? "not passed" : undefined);
    return pass || !remark ? [] : [`${name}: ${remark}`];
  });
  return remarks.join("; ") || undefined;
}
