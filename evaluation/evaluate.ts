import type { Conclave } from "../orchestrator/conclave.js";
import { ConclaveError } from "../protocol/errors.js";
import { fit } from "./fit.js";
import { checkOptions, prepareOutput, settingsOf, spoolCases, spoolResults } from "./plan.js";
import { Folder } from "./run/folder.js";
import { writing } from "./run/lines.js";
import { Runner } from "./run/runner.js";
import { type Outline, runStage, type StageDeps } from "./run/stage.js";
import { Scorers } from "./scorers.js";
import { findSubjects, type Subject } from "./subjects.js";
import { Baseline } from "./tally/baseline.js";
import { type Evaluation, problemsOf, Tally } from "./tally/evaluation.js";
import type { EvaluateOptions, Rows } from "./types.js";

/** Runs agents on rows and scores them. A bad score is no error: see `passed`. Throws CANCELLED if it is stopped. */
export async function evaluate(app: Conclave, rows: Rows, options: EvaluateOptions = {}): Promise<Evaluation> {
  checkOptions(options);
  const named = [options.agent ?? []].flat();
  const asked = options.rescore ? undefined : findSubjects(app, named.length ? named : [app.entry], options);
  const debate = options.fit === undefined ? undefined : requireVote(asked?.[0] as Subject);
  if (options.out !== undefined) await prepareOutput("the rows", options.out, [rows, options.fit, options.baseline]);

  const folder = await Folder.create(options);
  const cleanups: (() => Promise<unknown>)[] = [() => folder.close()];
  try {
    const earlier = options.rescore ? await spoolResults(folder, rows, options) : undefined;
    const outline = earlier?.outline ?? (await spoolCases(folder, "rows", rows, options));
    const fitOutline = options.fit === undefined ? undefined : await spoolCases(folder, "fit", options.fit, options);
    const subjects = asked ?? findSubjects(app, earlier?.agents ?? [], options);
    const agents = subjects.map(({ name }) => name);
    const baseline = options.baseline === undefined ? undefined : await Baseline.open(options.baseline, agents);
    if (baseline) cleanups.push(() => baseline.close());
    await folder.settle(settingsOf(options, agents));

    const scorers = new Scorers(app, subjects, options);
    cleanups.push(() => scorers.close());
    await scorers.load(folder.id);
    const runner = await Runner.open(app, folder, options);
    cleanups.push(() => runner.close());
    if (options.resume && outline.lastRows.size) await requireMemories(runner);

    const deps = { folder, runner, scorers, subjects, options };
    const [first] = subjects as [Subject];
    if (!debate || !fitOutline) return await score(deps, outline, baseline);
    const { weights, decide = weights ? "weighted" : "majority" } = debate;
    cleanups.push(() => app.configure(first.name, { config: { ...debate, decide, weights } }));
    const fitted = await fit(deps, first.name, debate, fitOutline);
    first.debate = { ...debate, weights: fitted.weights };
    return { ...(await score(deps, outline, baseline)), fit: fitted };
  } finally {
    for (const cleanup of cleanups.reverse()) {
      await cleanup().catch((error) => app.log.warn({ err: error }, "could not clean up after an evaluation"));
    }
  }
}

async function score(deps: StageDeps, outline: Outline, earlier: Baseline | undefined): Promise<Evaluation> {
  const { folder, subjects, scorers, options } = deps;
  const tally = new Tally(subjects, scorers.mark, outline.trials, options);
  await writing(options.out, "w", (write) =>
    runStage(deps, "rows", outline, (rows, lines) => {
      write(lines);
      tally.add(rows);
      for (const row of rows) options.onRow?.(row);
      return earlier?.add(rows);
    }),
  );
  const [agents, baseline] = [tally.result(), earlier?.result(options.margin)];
  const problems = problemsOf(agents, baseline, options.min);
  return {
    ...(agents[0] as (typeof agents)[number]),
    ...{ rows: outline.total, trials: outline.trials, agents: agents.length > 1 ? agents : undefined, baseline },
    ...{ passed: problems.length === 0, problems },
    out: options.dir === undefined ? options.out : folder.results("rows"),
  };
}

function requireVote({ name, debate }: Subject): NonNullable<Subject["debate"]> {
  if (debate && typeof debate.decide !== "object") return debate;
  const message = `--fit learns the weights of a debate that is decided by vote, which "${name}" is not`;
  throw new ConclaveError("INVALID_INPUT", message);
}

/** A conversation that was cut off can go on only from the memory that its finished rows left. */
async function requireMemories({ app, records }: Runner): Promise<void> {
  if (records && (await (await app.store()).reach?.()) !== "process") return;
  throw new ConclaveError(
    "CONFLICT",
    "conversations can be resumed only if they were recorded, with a store that lasts",
  );
}
