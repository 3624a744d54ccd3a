import { compileCondition } from "../../protocol/conditions/condition.js";
import { compileMapping, compilePath, type PathScope, type Reader } from "../../protocol/conditions/mapping.js";
import type { Json } from "../../protocol/json.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import type { ConfigPath, ReportProblem, StageConfig, StageEntry } from "./config.js";
import { compileStageRunner, type StageRunner } from "./work.js";

export type Stage = {
  readonly id: string;
  readonly position: number;
  /** The stages whose outputs this stage receives. */
  needs: Stage[];
  /** The stages in `needs` and those that this stage's paths read, each with the config path that names it. */
  readonly waitsFor: Map<Stage, ConfigPath>;
  readonly dependents: Stage[];
  work: StageRunner;
};

/** A validated graph of stages. It is compiled once, so that a run repeats none of this work. */
export type StageGraph = { stages: Stage[]; roots: Stage[]; waitCounts: number[]; output?: Reader };

const VARIABLES: Record<string, Reader> = {
  input: (values) => values.input,
  item: (values) => values.item as Json,
  index: (values) => values.index as number,
};

/** The stages by id. An agent may be listed twice with no `id`, as long as no path or `needs` refers to it. */
class StageIndex {
  readonly stages: Stage[];
  private readonly byId = new Map<string, Stage[]>();

  constructor(
    configs: StageConfig[],
    private readonly reportProblem: ReportProblem,
  ) {
    this.stages = configs.map(({ id, agent }, position) => {
      const name = id ?? agent;
      const namesakes = this.byId.get(name) ?? [];
      const first = namesakes[0];
      if (first && (id ?? configs[first.position]?.id)) {
        reportProblem(
          ["stages", position, ...(id ? ["id"] : [])],
          `stage ${first.position} already has the id "${name}"`,
        );
      }
      const stage: Stage = {
        id: first ? `${name}#${namesakes.length + 1}` : name,
        position,
        needs: [],
        waitsFor: new Map(),
        dependents: [],
        work: notCompiled,
      };
      namesakes.push(stage);
      this.byId.set(name, namesakes);
      return stage;
    });
  }

  find(id: string, place: ConfigPath, others: string[] = []): Stage | undefined {
    const [stage, namesake] = this.byId.get(id) ?? [];
    if (!stage)
      this.reportProblem(place, `there is no stage "${id}"${didYouMean(id, [...others, ...this.byId.keys()])}`);
    else if (namesake) this.reportProblem(place, `several stages are called "${id}"; give each its own id`);
    return stage;
  }

  /** `onRead` is told of each stage or variable that a path starts with. */
  names(variables: string[], onRead?: (read: Stage | string, place: ConfigPath) => void): PathScope {
    const { byId, reportProblem } = this;
    return {
      reportProblem,
      has: (name) => byId.has(name),
      reader: (name, place) => {
        if (variables.includes(name)) {
          if (byId.has(name)) reportProblem(place, `"${name}" is also a stage; give that stage another id`);
          onRead?.(name, place);
          return VARIABLES[name] as Reader;
        }
        if (Object.hasOwn(VARIABLES, name) && !byId.has(name)) {
          reportProblem(place, `"${name}" is known only in the input and when of a stage that has each`);
          return notCompiled;
        }
        const stage = this.find(name, place, variables);
        if (!stage) return notCompiled;
        onRead?.(stage, place);
        return (values) => values.outputs[stage.position] as Json;
      },
    };
  }
}

function notCompiled(): never {
  throw new Error("a graph that has problems cannot run");
}

export function compileGraph(
  config: { stages: StageEntry[]; output?: Json },
  reportProblem: ReportProblem,
): StageGraph {
  const configs = config.stages.map((entry) => (typeof entry === "string" ? { agent: entry } : entry));
  const stageIndex = new StageIndex(configs, reportProblem);
  const { stages } = stageIndex;
  for (const stage of stages) {
    const streams = stage === stages.at(-1) && config.output === undefined;
    compileStage(stage, configs[stage.position] as StageConfig, streams, stageIndex, reportProblem);
    for (const earlier of stage.waitsFor.keys()) earlier.dependents.push(stage);
  }
  const result: StageGraph = {
    stages,
    roots: stages.filter((stage) => !stage.waitsFor.size),
    waitCounts: stages.map((stage) => stage.waitsFor.size),
  };
  if (config.output !== undefined)
    result.output = compileMapping(config.output, stageIndex.names(["input"]), ["output"]);
  refuseCycle(result, reportProblem);
  return result;
}

function compileStage(
  stage: Stage,
  config: StageConfig,
  streams: boolean,
  stageIndex: StageIndex,
  reportProblem: ReportProblem,
) {
  const at = (...keys: ConfigPath): ConfigPath => ["stages", stage.position, ...keys];
  const { needs, each, when, input, repeat } = config;
  const previous = stageIndex.stages[stage.position - 1];
  if (needs === undefined && previous) stage.waitsFor.set(previous, at());
  for (const [i, id] of [needs ?? []].flat().entries()) {
    const place = Array.isArray(needs) ? at("needs", i) : at("needs");
    const needed = stageIndex.find(id, place);
    if (needed && stage.waitsFor.has(needed)) reportProblem(place, `"${id}" is listed twice`);
    if (needed) stage.waitsFor.set(needed, place);
  }
  stage.needs = [...stage.waitsFor.keys()];
  if (config.concurrency && !each) reportProblem(at("concurrency"), "applies only to a stage that has each");

  let readsItem = false;
  const onRead = (read: Stage | string, place: ConfigPath) => {
    if (typeof read !== "string") stage.waitsFor.set(read, place);
    else if (read !== "input") readsItem = true;
  };
  const variables = each ? Object.keys(VARIABLES) : ["input"];
  const names = stageIndex.names(variables, onRead);
  const condition = when === undefined ? undefined : compileCondition(when, names, at("when"));
  const conditions = readsItem ? { itemWhen: condition } : { when: condition };
  // Only in `until` may a stage read itself, and it does not wait for that.
  const untilNames = stageIndex.names(variables, (read, place) => read === stage || onRead(read, place));
  const holds =
    repeat?.until === undefined ? undefined : compileCondition(repeat.until, untilNames, at("repeat", "until"));
  stage.work = compileStageRunner(stage.id, config, {
    ...conditions,
    until: holds && { holds, position: stage.position },
    input: input === undefined ? undefined : compileMapping(input, names, at("input")),
    list: typeof each === "string" ? compilePath(each, stageIndex.names(["input"], onRead), at("each")) : undefined,
    streams: streams && !each && !repeat,
    hearsHistory: !stage.needs.length,
  });
}

/** Reports a cycle. After every stage that can run is removed, the rest are in a cycle or wait for one. */
function refuseCycle({ stages, roots, waitCounts }: StageGraph, reportProblem: ReportProblem): void {
  const waiting = waitCounts.slice();
  const runnable = [...roots];
  for (const { dependents } of runnable) {
    for (const next of dependents) if (--(waiting[next.position] as number) === 0) runnable.push(next);
  }
  const isStuck = (stage: Stage) => waiting[stage.position] !== 0;
  const walked = new Set<Stage>();
  let stage = stages.find(isStuck);
  while (stage && !walked.has(stage)) {
    walked.add(stage);
    stage = [...stage.waitsFor.keys()].find(isStuck);
  }
  if (!stage) return;
  const trail = [...walked, stage];
  const cycle = trail.slice(trail.indexOf(stage));
  const ids = cycle.map(({ id }) => id);
  const shown = ids.length > 12 ? [...ids.slice(0, 6), "...", ...ids.slice(-5)] : ids;
  reportProblem(
    stage.waitsFor.get(cycle[1] as Stage) as ConfigPath,
    `stages wait for each other: ${shown.join(" -> ")}`,
  );
}
