import { type Cancellable, PatternRunner } from "../../protocol/patterns/runner.js";
import type { Context } from "../../protocol/plugin/context.js";
import { type ActiveRoute, ActiveRoutes } from "./active-routes.js";
import { DEFAULT_THRESHOLD, type RouterConfig } from "./config.js";
import type { TrainedClassifier } from "./examples.js";
import { isBare, suppliesId } from "./follow-up.js";
import { patternJob } from "./rules.js";

export type RouterContext = Context<RouterConfig, Routes>;

export type Candidate = { label: string; agent: string; confidence: number };

/** A router's `details`. `agent` is null when nobody takes the message, and `label` when nothing gave it one. */
export type Decision = {
  agent: string | null;
  label: string | null;
  confidence: number;
  by: "rule" | "classifier" | "conversation" | "model" | "handoff" | "fallback";
  candidates: Candidate[];
};

/** The result of the rules and the classifier. Unless `sure`, `decision` is used only if no model decides. */
export type Classification = { decision: Decision; sure: boolean; ranking: Candidate[] };

const RUNNERS_UP = 3;
/** The prior odds that a message stays with the active route, when it could also be about that route's topic. */
const STAY_ODDS = 16;

/** The routing steps that call no plugin: the rules, then the classifier. */
export class Routes {
  readonly activeRoutes = new ActiveRoutes();
  private readonly rules: { pattern: string; classification: Classification }[];
  private readonly runner: PatternRunner<string[], string, number>;

  constructor(
    private readonly config: RouterConfig,
    readonly learnt: TrainedClassifier | undefined,
  ) {
    this.rules = Object.entries(config.routes).flatMap(([agent, { match = [] }]) => {
      const decision = decide({ agent, label: agent }, "rule", [], 1);
      return match.map((pattern) => ({ pattern, classification: { decision, sure: true, ranking: [] } }));
    });
    const patterns = this.rules.map(({ pattern }) => pattern);
    this.runner = new PatternRunner(patternJob, patterns, "a route's match");
  }

  has(agent: string): boolean {
    return Object.hasOwn(this.config.routes, agent) || agent === this.config.fallback;
  }

  /** Classifies a message. Returns a promise only if the rules cannot be matched synchronously. */
  read(text: string, active: ActiveRoute | undefined, caller: Cancellable): Classification | Promise<Classification> {
    const toReading = (rule: number) =>
      rule < 0 ? this.guess(text, active) : (this.rules[rule]?.classification as Classification);
    const rule = this.runner.run(text, caller);
    return typeof rule === "number" ? toReading(rule) : rule.then(toReading);
  }

  private guess(text: string, active: ActiveRoute | undefined): Classification {
    const { ranking, favourite } = this.classify(text, active);
    const [best] = ranking;
    const confident = best !== undefined && best.confidence >= (this.config.threshold ?? DEFAULT_THRESHOLD);
    const answersHolder = active !== undefined && suppliesId(text);
    if (confident && favourite && !answersHolder) {
      const by = favourite === best ? "classifier" : "conversation";
      return { sure: true, ranking, decision: decide(favourite, by, ranking) };
    }
    const stays = active && (answersHolder || Object.hasOwn(this.config.routes, active.agent));
    const decision = stays ? decide(active, "conversation", ranking) : this.defaultDecision(ranking);
    return { sure: answersHolder || (active !== undefined && isBare(text)), ranking, decision };
  }

  /** With no fallback the best guess is used, unless the config sets a threshold. */
  defaultDecision(ranking: Candidate[]): Decision {
    const { fallback = null, threshold } = this.config;
    const [best] = ranking;
    if (best && fallback === null && threshold === undefined) return decide(best, "classifier", ranking);
    return decide({ agent: fallback, label: best?.label ?? null }, "fallback", ranking);
  }

  /** `favourite` is the best label after the active route has been given its extra weight. */
  private classify(text: string, active: ActiveRoute | undefined): { ranking: Candidate[]; favourite?: Candidate } {
    if (!this.learnt) return { ranking: [] };
    const { classifier, agents } = this.learnt;
    const guesses = classifier.rank(text);
    const ranking = guesses.map(({ label, confidence }) => ({ label, agent: agents.get(label) as string, confidence }));
    if (!active) return { ranking, favourite: ranking[0] };
    const sameLabel = ranking.findIndex(({ label }) => label === active.label);
    const sameAgent = ranking.findIndex(({ agent }) => agent === active.agent);
    const odds = guesses.map(({ label, probability }, i) => {
      const held = i === sameLabel || (i === sameAgent && i > 0);
      return held ? probability * (1 + STAY_ODDS * classifier.familiarity(text, label)) : probability;
    });
    return { ranking, favourite: ranking[odds.indexOf(Math.max(...odds))] };
  }
}

export function decide(
  { agent, label }: Pick<Decision, "agent" | "label">,
  by: Decision["by"],
  ranking: Candidate[],
  confidence = ranking.find((candidate) => candidate.label === label)?.confidence ?? 0,
): Decision {
  const others = ranking.slice(0, RUNNERS_UP + 1).filter((candidate) => candidate.label !== label);
  return { agent, label, confidence, by, candidates: others.slice(0, RUNNERS_UP) };
}
