import { debateConfig } from "../agents/debate/config.js";
import { noSuchPlugin } from "../config/names.js";
import { ConclaveError, type ErrorData } from "../protocol/errors.js";
import type { Json } from "../protocol/json.js";
import type { Usage } from "../protocol/plugin/context.js";
import type { ConfigScope } from "../protocol/plugin/plugin.js";
import { type Columns, readCases } from "./cases.js";
import { type Comparison, compare } from "./debate.js";
import { type Fit, fit } from "./fit.js";
import { markExactly, markLoosely } from "./marking.js";
import { analyseRouting, isExpected, labelOf, type Routing } from "./router.js";
import type { Runner, Trial } from "./runner.js";
import { type Score, type Spread, score, spread, sum } from "./statistics.js";

export type EvaluationSettings = Columns & {
  agent?: string;
  fit?: string;
  exact?: boolean;
  compare: boolean;
  targetAccuracy: number;
};

export type Mistake = { line: number; input: Json; expected: Json; got?: Json; error?: ErrorData };

/** What `eval --json` prints. */
export type Evaluation = Score & {
  agent: string;
  total: number;
  failed: number;
  /** The requests that the agent itself made, over all rows. */
  calls: number;
  callsPerRow: number;
  usage: Usage;
  /** Milliseconds for one row. */
  latency: Spread;
  fit?: Fit;
  debate?: Comparison;
  router?: Routing;
  mistakes: Mistake[];
};

const MAX_MISTAKES = 100;
/** The app has checked the config. It is parsed again only for its defaults. */
const ALREADY_CHECKED: ConfigScope = { dir: ".", reference: () => undefined, requireRecording() {} };

export async function evaluate(runner: Runner, file: string, settings: EvaluationSettings): Promise<Evaluation> {
  const { name: agent, use, config: written } = findAgent(runner, settings.agent);
  const config = use === "debate" ? debateConfig(ALREADY_CHECKED).parse(written) : undefined;
  if (settings.fit && (!config || typeof config.decide === "object")) {
    const message = `--fit learns the weights of a debate that is decided by vote, which "${agent}" is not`;
    throw new ConclaveError("INVALID_INPUT", message);
  }
  const mark = settings.exact ? markExactly : markLoosely;
  const scored = await readCases(file, settings);
  let fitted: Fit | undefined;
  if (settings.fit && config) {
    fitted = await fit(runner, { agent, config, mark }, { scored, fitted: await readCases(settings.fit, settings) });
    config.weights = fitted.weights;
  }

  const { trials, calls } = await runner.runCases("Scoring", agent, scored);
  const isRouter = use === "router";
  const marks = trials.map((trial) => {
    if (!trial.result.ok) return false;
    return isRouter ? isExpected(labelOf(trial), trial) : mark(trial.result.output, trial);
  });
  // Failures are listed first, since the score means little until they are fixed.
  const failures = trials.filter(({ result }) => !result.ok);
  const wrong = [...failures, ...trials.filter(({ result }, i) => result.ok && !marks[i])];
  return {
    agent,
    total: trials.length,
    ...score(marks),
    failed: failures.length,
    calls,
    callsPerRow: calls / trials.length,
    usage: totalUsage(trials.map(({ result }) => result.usage)),
    latency: spread(trials.filter(({ problem }) => !problem).map(({ elapsed }) => elapsed)),
    fit: fitted,
    debate: config && settings.compare ? await compare(runner, config, { trials, marks, mark }) : undefined,
    router: isRouter ? analyseRouting(trials, marks, settings.targetAccuracy) : undefined,
    mistakes: wrong.slice(0, MAX_MISTAKES).map((trial) => mistakeOf(trial, isRouter)),
  };
}

function findAgent({ app }: Runner, name = app.entry) {
  const plugins = app.plugins();
  const found = plugins.find((plugin) => plugin.name === name);
  if (found) return found;
  const names = plugins.map((plugin) => plugin.name);
  throw new ConclaveError("NOT_FOUND", noSuchPlugin(name, names));
}

function mistakeOf(trial: Trial, isRouter: boolean): Mistake {
  const { line, input, expected, result } = trial;
  const outcome = result.ok ? { got: isRouter ? labelOf(trial) : result.output } : { error: result.error };
  return { line, input, expected, ...outcome };
}

function totalUsage(usages: Usage[]): Usage {
  const total = (key: keyof Usage) => sum(usages.map((usage) => usage[key] ?? 0));
  const cost = usages.some((usage) => usage.cost !== undefined) ? total("cost") : undefined;
  return { inputTokens: total("inputTokens"), outputTokens: total("outputTokens"), cost };
}
