import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import { PatternRunner } from "../../protocol/patterns/runner.js";
import type { Context } from "../../protocol/plugin/context.js";
import { type Awaitable, andThen } from "../../protocol/util/awaitable.js";
import { type ActiveRoute, ActiveRoutes } from "./active-routes.js";
import { plausibleDesks } from "./clarify.js";
import type { Prediction } from "./classifier/classifier.js";
import type { RouterConfig } from "./config.js";
import { type Candidate, type Decision, decide, type Option, RUNNERS_UP } from "./decision.js";
import { embed } from "./embeddings.js";
import { isBare, suppliesId } from "./follow-up.js";
import { keyOf, type TrainedClassifier } from "./learn.js";
import type { Message } from "./mail/message.js";
import { patternJob } from "./rules.js";

export { type Decision, decide };

export type RouterContext = Context<RouterConfig, Routes>;

/**
 * The result of the rules and the classifier. Unless `sure`, `decision` is used only if no model decides. `ranking`
 * has every label unless `sure`. `offered` are the desks to ask the customer about, if the router is to ask.
 */
export type Classification = { decision: Decision; sure: boolean; ranking: Candidate[]; offered?: Option[] };

type Rule = { pattern: string; classification: Classification };

/** The prior odds that a message stays with the active route, when it could also be about that route's topic. */
const STAY_ODDS = 16;

/** The routing steps that need no language model: the rules, then the classifier. */
export class Routes {
  readonly activeRoutes = new ActiveRoutes();
  private readonly rules: Rule[];
  private readonly runner: PatternRunner<string[], string, number>;

  constructor(
    private readonly config: RouterConfig,
    private readonly trainer: { learnt: TrainedClassifier | undefined },
  ) {
    this.rules = Object.entries(config.routes).flatMap(([agent, { match = [] }]) => {
      const decision = decide({ agent, label: agent }, "rule", [], 1);
      return match.map((pattern) => ({ pattern, classification: { decision, sure: true, ranking: [] } }));
    });
    const patterns = this.rules.map(({ pattern }) => pattern);
    this.runner = new PatternRunner(patternJob, patterns, "a route's match");
  }

  get learnt(): TrainedClassifier | undefined {
    return this.trainer.learnt;
  }

  has(agent: string): boolean {
    return Object.hasOwn(this.config.routes, agent) || agent === this.config.fallback;
  }

  /** The rules are tried on each of the message's texts in turn, from `at` on. */
  read(message: Message, active: ActiveRoute | undefined, ctx: Context, at = 0): Awaitable<Classification> {
    const text = message.unquoted[at];
    if (text === undefined) return this.classify(message, active, ctx);
    return andThen(this.runner.run(text, ctx), (rule) =>
      rule < 0 ? this.read(message, active, ctx, at + 1) : (this.rules[rule] as Rule).classification,
    );
  }

  private async classify(message: Message, active: ActiveRoute | undefined, ctx: Context): Promise<Classification> {
    const { written, withContext } = message;
    const { learnt } = this;
    if (!learnt) return this.undecided(written, active, []);
    const corrected = learnt.corrected.size > 0 ? learnt.corrected.get(keyOf(withContext ?? written)) : undefined;
    if (corrected !== undefined && !(active && (isBare(written) || suppliesId(written)))) {
      const best = candidateOf(learnt, corrected, 1);
      return { sure: true, ranking: [best], decision: decide(best, "classifier", [best]) };
    }
    const embeds = this.config.embeddings !== undefined;
    const own = this.guess(learnt, written, embeds ? await this.vectorOf(written, ctx) : undefined, active);
    if (withContext === undefined || (own.sure && !message.forwards)) return own;
    const wider = this.guess(learnt, withContext, embeds ? await this.vectorOf(withContext, ctx) : undefined, active);
    // "Can you look at this?" above a forwarded mail may happen to resemble some label.
    return own.sure && own.decision.confidence >= wider.decision.confidence / 2 ? own : wider;
  }

  /** With no fallback the best guess is used, unless the config sets a threshold. */
  defaultDecision(ranking: Candidate[]): Decision {
    const { fallback = null, threshold } = this.config;
    const [best] = ranking;
    if (best && fallback === null && threshold === undefined) return decide(best, "classifier", ranking);
    return decide({ agent: fallback, label: best?.label ?? null }, "fallback", ranking);
  }

  private async vectorOf(text: string, ctx: Context): Promise<Float32Array | undefined> {
    const model = this.config.embeddings as string;
    if (text.trim() === "") return undefined;
    try {
      return (await embed(model, [text], ctx))[0];
    } catch (error) {
      const failure = ConclaveError.from(error);
      if (isInterruption(failure) || ctx.signal.aborted) throw error;
      ctx.log.warn(`"${model}" could not embed the message, so its words alone decide: ${failure.message}`);
      return undefined;
    }
  }

  private guess(
    learnt: TrainedClassifier,
    text: string,
    vector: Float32Array | undefined,
    active: ActiveRoute | undefined,
  ): Classification {
    const prediction = learnt.classifier.predict(text, vector);
    const { probabilities, familiarity, best } = prediction;
    const candidate = (label: number) => candidateOf(learnt, label, (probabilities[label] as number) * familiarity);
    const confident = candidate(best).confidence >= (this.config.threshold ?? prediction.threshold);
    const places = likeliest(probabilities, confident && !active ? RUNNERS_UP + 1 : probabilities.length);
    const ranking = places.map(candidate);
    const asks = this.config.clarify && !(active && Object.hasOwn(this.config.routes, active.agent));
    const desks = asks ? plausibleDesks(prediction, candidate, this.config) : [];
    const offered = desks.length > 0 ? desks : undefined;
    if (!confident || (active && suppliesId(text))) return { ...this.undecided(text, active, ranking), offered };
    const favourite = active ? favouritePlace(prediction, places, ranking, active) : 0;
    const decision = decide(ranking[favourite] as Candidate, favourite === 0 ? "classifier" : "conversation", ranking);
    return { sure: true, ranking, decision, offered };
  }

  private undecided(text: string, active: ActiveRoute | undefined, ranking: Candidate[]): Classification {
    const answersActive = active !== undefined && suppliesId(text);
    const stays = active && (answersActive || Object.hasOwn(this.config.routes, active.agent));
    const decision = stays ? decide(active, "conversation", ranking) : this.defaultDecision(ranking);
    return { sure: answersActive || (active !== undefined && isBare(text)), ranking, decision };
  }
}

function candidateOf({ classifier, agents }: TrainedClassifier, label: number, confidence: number): Candidate {
  const rounded = Math.round(confidence * 1e6) / 1e6;
  return { label: classifier.labels[label] as string, agent: agents[label] as string, confidence: rounded };
}

/** The `count` likeliest labels in order. Most messages need only a few, which is cheaper than a sort. */
function likeliest(probabilities: Float64Array, count: number): number[] {
  const at = (label: number) => probabilities[label] as number;
  if (count > RUNNERS_UP + 1) return [...probabilities.keys()].sort((a, b) => at(b) - at(a));
  const top: number[] = [];
  for (let label = 0; label < probabilities.length; label++) {
    let place = top.length;
    for (; place > 0 && at(top[place - 1] as number) < at(label); place--) {
      if (place < count) top[place] = top[place - 1] as number;
    }
    if (place < count) top[place] = label;
  }
  return top;
}

/** The place in `ranking` of the best label, after the active route has been given its extra weight. */
function favouritePlace(prediction: Prediction, labels: number[], ranking: Candidate[], active: ActiveRoute): number {
  const sameLabel = ranking.findIndex(({ label }) => label === active.label);
  const sameAgent = ranking.findIndex(({ agent }) => agent === active.agent);
  const odds = labels.map((label, i) => {
    const held = i === sameLabel || (i === sameAgent && i > 0);
    return (prediction.probabilities[label] as number) * (held ? 1 + STAY_ODDS * prediction.fitOf(label) : 1);
  });
  return odds.indexOf(Math.max(...odds));
}
