import { basename, extname, resolve } from "node:path";
import { z } from "zod";
import type { Conclave } from "../orchestrator/conclave.js";
import { type Marker, markExactly, markLoosely } from "../plugins/scorers/answer.js";
import { scorers as builtIn, pureScorers } from "../plugins/scorers/index.js";
import type { PureScorer, ScoreRequest } from "../plugins/scorers/scorer.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Json } from "../protocol/json.js";
import { checkSettings } from "../protocol/settings/problems.js";
import { didYouMean } from "../protocol/settings/suggest.js";
import { isExpected, labelOf } from "./router.js";
import type { Runner } from "./run/runner.js";
import type { Subject } from "./subjects.js";
import type { Attempt, EvaluatedRow, EvaluateOptions, RowScore, ScorerSpec } from "./types.js";
import { sideOf, verdictOf } from "./verdicts.js";

const PREFIX = "score-";
const SHORT_NAMES = Object.keys(builtIn).map((name) => name.slice(PREFIX.length));

const share = z.number().min(0).max(1);
const Verdict = z.union([
  z.boolean().transform((pass) => ({ pass })),
  share.transform((score) => ({ score })),
  z.object({ score: share, pass: z.boolean().optional(), reason: z.string().optional() }),
  z.object({ pass: z.boolean(), reason: z.string().optional() }),
]);

type Scorer = { name: string; expect?: string } & ({ plugin: string } | { call(request: ScoreRequest): unknown });

export function specsOf({ scorers = [] }: EvaluateOptions): ScorerSpec[] {
  return scorers.map((each) => (typeof each === "object" ? each : { use: each }));
}

/** Scores answers. With no scorer given, a router is scored by its label, a judge by its verdict, and others by their answer. */
export class Scorers {
  /** Whether a bare answer is right, by the default scorer. */
  readonly mark: Marker;
  private readonly all: Scorer[] = [];
  private readonly added: string[] = [];
  private readonly routers: Set<string>;
  private readonly readVerdict: ((reply: Json) => string | undefined) | undefined;

  constructor(
    private readonly app: Conclave,
    subjects: Subject[],
    private readonly options: EvaluateOptions,
  ) {
    const read = options.pairwise ? sideOf : options.judge ? verdictOf : undefined;
    this.readVerdict = read;
    this.routers = new Set(subjects.filter(({ isRouter }) => isRouter).map(({ name }) => name));
    const markVerdict: Marker = (output, { expected }) =>
      read?.(output) !== undefined && read(output) === read(expected);
    this.mark = read ? markVerdict : options.exact ? markExactly : markLoosely;
  }

  /** The plugins that are called as scorers. */
  get plugins(): string[] {
    return this.all.flatMap((scorer) => ("plugin" in scorer ? [scorer.plugin] : []));
  }

  /** Loads the scorers. One that is neither pure nor in the config is added to the app until `close`. */
  async load(id: string): Promise<void> {
    for (const { use, name: given, expect, config } of specsOf(this.options)) {
      const wanted = given ?? (typeof use === "string" ? nameOf(use) : use.name || "scorer");
      const name = this.all.some((other) => other.name === wanted) ? `${wanted} #${this.all.length + 1}` : wanted;
      this.all.push({ name, expect, ...(await this.find({ use, config }, `scorer-${this.all.length + 1}-${id}`)) });
    }
  }

  async score(attempt: Attempt, runner: Runner): Promise<EvaluatedRow> {
    const { output, error, input, expected, values, details, toolCalls, agent, runId } = attempt;
    if (error || output === undefined) return { ...attempt, label: undefined, scores: {}, correct: false };
    const isRouter = this.routers.has(agent);
    const label = isRouter ? labelOf(attempt) : this.readVerdict?.(output);
    const scores: EvaluatedRow["scores"] = {};
    if (this.all.length === 0) {
      const pass = isRouter ? isExpected(label, attempt) : this.mark(output, attempt);
      scores[isRouter ? "label" : "answer"] = { score: Number(pass), pass };
    }
    for (const [i, scorer] of this.all.entries()) {
      const own = scorer.expect === undefined ? expected : (values[scorer.expect] ?? null);
      const request = { input, output, expected: own, row: values, details, toolCalls };
      scores[scorer.name] = await apply(scorer, request, runner, `${runId}.score.${i + 1}`);
    }
    const all = Object.values(scores);
    return {
      ...attempt,
      label,
      scores,
      correct: all.some((each) => each.error) ? null : all.every(({ pass }) => pass),
    };
  }

  async close(): Promise<void> {
    for (const name of this.added.splice(0)) await this.app.remove(name);
  }

  private async find({ use, config }: ScorerSpec, alias: string) {
    if (typeof use === "function") return this.add(alias, { use, config });
    if (isFile(use)) return this.add(alias, { use: resolve(use), config });
    const entry = this.app.plugin(use);
    // A tool that happens to be called "number" must not stand in for the built-in scorer.
    if (entry && (!SHORT_NAMES.includes(use) || Object.hasOwn(builtIn, entry.use))) {
      if (config && Object.keys(config).length) throw invalid(`the scorer "${use}" takes its settings from the config`);
      return (await pure(entry.use, entry.config)) ?? { plugin: use };
    }
    if (SHORT_NAMES.includes(use)) {
      return (await pure(PREFIX + use, config)) ?? this.add(alias, { use: PREFIX + use, config });
    }
    const hint = didYouMean(use, [...SHORT_NAMES, ...this.app.plugins().map(({ name }) => name)]);
    throw invalid(
      `there is no scorer "${use}"${hint || `; name a plugin, a file, or one of ${SHORT_NAMES.join(", ")}`}`,
    );
  }

  private async add(plugin: string, entry: object): Promise<{ plugin: string }> {
    await this.app.add(plugin, entry);
    this.added.push(plugin);
    return { plugin };
  }
}

const invalid = (message: string) => new ConclaveError("INVALID_INPUT", message);
const isFile = (use: string) => /^\.{0,2}\/|\.[cm]?[jt]s$/.test(use);
const nameOf = (use: string) => (isFile(use) ? basename(use, extname(use)) : use);

/** A pure scorer is called directly, so that middleware such as `redact` cannot change what it compares. */
async function pure(use: string, written: unknown): Promise<{ call(request: ScoreRequest): unknown } | undefined> {
  if (!Object.hasOwn(pureScorers, use)) return undefined;
  const scorer = (await pureScorers[use as keyof typeof pureScorers]()).default as PureScorer;
  const { value: config, problems } = checkSettings(scorer.config as z.ZodType, written ?? {});
  const [problem] = problems;
  if (problem) throw invalid(`the scorer ${use.slice(PREFIX.length)}: ${problem.path.join(".")} ${problem.message}`);
  return { call: (request) => scorer.execute(request, { config }) };
}

async function apply(scorer: Scorer, request: ScoreRequest, runner: Runner, runId: string): Promise<RowScore> {
  if ("call" in scorer) {
    try {
      return read(await scorer.call(request));
    } catch (error) {
      return { error: ConclaveError.from(error).toJSON() };
    }
  }
  const result = await runner.run(scorer.plugin, request, runId);
  return { ...(result.ok ? read(result.output) : { error: result.error }), usage: result.usage };
}

function read(given: unknown): RowScore {
  const verdict: RowScore | undefined = Verdict.safeParse(given).data;
  if (!verdict) {
    const message = `a scorer gives true, false, a number from 0 to 1 or { score, pass }, not ${JSON.stringify(given)}`;
    return { error: { code: "INVALID_OUTPUT", message: message.slice(0, 300) } };
  }
  const { score = Number(verdict.pass), pass = score >= 0.5, reason } = verdict;
  return { score, pass, reason };
}
