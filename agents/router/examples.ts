import { readRows } from "../../config/rows/index.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { escapeRegExp, withGaps } from "../../protocol/util/text.js";
import type { Examples } from "./classifier/training-set.js";
import { foldLabel, type RouterConfig } from "./config.js";
import { readMessage } from "./mail/message.js";

type Setup = Context<RouterConfig>;

/** The examples of each label, and the agent that takes it. */
export type Labelled = { examples: Examples; agents: Map<string, string> };

/** Reads the examples that the config gives. With `embeddings`, a route's description is one too. */
export async function readLabelled(ctx: Setup): Promise<Labelled> {
  const { routes, embeddings } = ctx.config;
  const examples: Examples = new Map();
  const byFolded = new Map<string, string[]>();
  const textsOf = (label: string): string[] => {
    if (!byFolded.has(foldLabel(label))) byFolded.set(foldLabel(label), examples.set(label, []).get(label) as string[]);
    return byFolded.get(foldLabel(label)) as string[];
  };
  const add = (example: string, label: string): void => void textsOf(label).push(readMessage(example).written);
  // A route spells its label, but its examples come last, where a new one leaves a cached calibration valid.
  for (const [name, route] of Object.entries(routes)) if (route.examples?.length) textsOf(name);
  for (const { file, text = "text", label = "label" } of ctx.config.examples ?? []) {
    if (file === undefined) add(text, label);
    else await readExamples(file, [text, label], add, ctx);
  }
  for (const [name, route] of Object.entries(routes)) {
    for (const text of route.examples ?? []) add(text, name);
  }
  const agents = examples.size > 0 ? assign([...examples.keys()], ctx) : new Map<string, string>();
  for (const [name, { description }] of Object.entries(routes)) {
    if (embeddings === undefined || !description?.trim()) continue;
    const [only, ...others] = [...agents.keys()].filter((label) => agents.get(label) === name);
    if (only !== undefined && others.length === 0) add(description, only);
    else if (!byFolded.has(foldLabel(name)) || agents.get(name) === name) {
      add(description, name);
      agents.set(name, name);
    }
  }
  return { examples, agents };
}

async function readExamples(
  file: string,
  columns: string[],
  add: (text: string, label: string) => void,
  ctx: Setup,
): Promise<void> {
  let usable = 0;
  let skipped = 0;
  let first = "";
  try {
    for await (const row of readRows(file, { columns })) {
      const [text, label] = "values" in row ? columns.map((column) => cell(row.values[column])) : [];
      if (text && label) {
        add(text, label);
        usable++;
      } else if (skipped++ === 0) {
        first = `line ${row.line}: ${"error" in row ? row.error : `there is no text in "${columns[text ? 1 : 0]}"`}`;
      }
    }
  } catch (cause) {
    throw new ConclaveError("INVALID_CONFIG", `examples: ${(cause as Error).message}`, { cause });
  }
  if (usable === 0) throw new ConclaveError("INVALID_CONFIG", `${file} holds no examples${first && ` (${first})`}`);
  if (skipped > 0) ctx.log.warn(`left out ${skipped} of the examples in ${file}; the first is on ${first}`);
}

function cell(value: Json | undefined): string {
  return value === undefined || typeof value === "object" ? "" : String(value).trim();
}

/** A label goes to the route that names it, else to the first whose glob matches it, else to the fallback. */
function assign(labels: string[], { config, log }: Setup): Map<string, string> {
  const claims = Object.entries(config.routes).flatMap(([agent, route]) => {
    const own = route.examples || !route.labels ? [agent] : [];
    return [...own, ...(route.labels ?? [])].map((glob) => ({ agent, glob, pattern: compileGlob(glob) }));
  });
  const agents = new Map<string, string>();
  const unclaimed: string[] = [];
  for (const label of labels) {
    const matching = claims.filter(({ pattern }) => pattern.test(foldLabel(label)));
    const claim = matching.find(({ glob }) => foldLabel(glob) === foldLabel(label)) ?? matching[0];
    if (!claim) unclaimed.push(label);
    agents.set(label, claim?.agent ?? config.fallback ?? "");
  }
  for (const { agent, glob, pattern } of claims) {
    if (glob === agent || labels.some((label) => pattern.test(foldLabel(label)))) continue;
    log.warn(`route "${agent}" takes "${glob}", but no example has such a label${didYouMean(glob, labels)}`);
  }
  if (unclaimed.length === 0) return agents;
  const listed = unclaimed.slice(0, 8).map((label) => JSON.stringify(label.slice(0, 60)));
  const problem = `no route takes ${listed.join(", ")}${unclaimed.length > 8 ? ` or ${unclaimed.length - 8} more` : ""}`;
  if (config.fallback === undefined || unclaimed.length === labels.length) {
    const hint = didYouMean(unclaimed[0] as string, Object.keys(config.routes));
    throw new ConclaveError("INVALID_CONFIG", `${problem}; list such labels under a route's "labels"${hint}`);
  }
  log.warn(`${problem}, so such messages go to the fallback`);
  return agents;
}

function compileGlob(glob: string): RegExp {
  const parts = foldLabel(glob).split(/\*+/);
  return withGaps(parts.map((part) => part.split("?").map(escapeRegExp).join(".")));
}
