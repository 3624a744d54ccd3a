import { join } from "node:path";
import { readRows } from "#config/rows/index.js";
import { project, ROOT, start } from "../../support.js";

export const DATA = join(ROOT, "../shared/data");

export type Row = { text: string; label: string; dialog?: string };

export async function rowsOf(file: string): Promise<Row[]> {
  const rows = [];
  for await (const { values } of readRows(join(DATA, file)) as AsyncIterable<any>) {
    rows.push({ text: values.text ?? values.question, label: values.category ?? values.label, dialog: values.dialog });
  }
  return rows;
}

export const labelsOf = (rows: Row[]) => [...new Set(rows.map(({ label }) => label))];

export function shuffled<T>(items: T[], seed: number): T[] {
  let state = seed * 7919 + 1;
  const random = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state;
  };
  const keyed = items.map((item) => ({ item, key: random() }));
  return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
}

/** A seeded draw of `count` rows of each label. */
export function draw(rows: Row[], count: number, seed: number): Row[] {
  const mixed = shuffled(rows, seed);
  return labelsOf(rows).flatMap((each) => mixed.filter(({ label }) => label === each).slice(0, count));
}

export const percent = <T>(items: T[], holds: (item: T) => boolean) =>
  (100 * items.filter(holds).length) / items.length;

/** A router with default settings and one desk, which takes every label. `encoder` is its embedding model. */
export function routerOf(rows: Row[], encoder?: (input: any) => unknown, dir = project()) {
  const examples = rows.map(({ text, label }) => ({ text, label }));
  const main = { mode: "router", examples, routes: { desk: { labels: "*" } }, fallback: "human" };
  const desks = { desk: { use: () => null }, human: { use: () => null } };
  const agents = { main: { ...main, ...(encoder && { embeddings: "encoder" }) }, ...desks };
  return start({ agents, plugins: encoder ? { encoder: { use: encoder } } : {} }, { dir });
}

/** Percentages. A row whose label is empty is off topic. `miscalibration` is the expected error over ten bins. */
export async function measure(app: Awaited<ReturnType<typeof start>>, rows: Row[]) {
  const scored = [];
  for (const { text, label } of rows) {
    const { details } = await app.run(text);
    const confidence = details.confidence as number;
    scored.push({ isOff: !label, right: details.label === label, fell: details.by === "fallback", confidence });
  }
  const [on, off] = [scored.filter(({ isOff }) => !isOff), scored.filter(({ isOff }) => isOff)];
  const bins = Array<number>(10).fill(0);
  for (const { confidence, right } of on) bins[Math.min(9, Math.floor(10 * confidence))]! += confidence - Number(right);
  const fallen = scored.filter(({ fell }) => fell);
  const surest = on.toSorted((a, b) => b.confidence - a.confidence).slice(0, on.length * 0.8);
  return {
    right: percent(on, ({ right }) => right),
    routed: percent(on, ({ right, fell }) => right && !fell),
    fell: percent(on, ({ fell }) => fell),
    surest: percent(surest, ({ right }) => right),
    miscalibration: (100 * bins.reduce((sum, gap) => sum + Math.abs(gap), 0)) / on.length,
    caught: percent(off, ({ fell }) => fell),
    f1: (200 * fallen.filter(({ isOff }) => isOff).length) / (fallen.length + off.length),
  };
}

export type Figures = Awaited<ReturnType<typeof measure>>;

/** Prints and gives the means of several runs: the figures of docs/routing.md. */
export function report(name: string, ...runs: Figures[]): Figures {
  const keys = Object.keys(runs[0]!) as (keyof Figures)[];
  const means = keys.map((key) => [key, runs.reduce((sum, run) => sum + run[key], 0) / runs.length] as const);
  const known = means.filter(([, mean]) => mean > 0).map(([key, mean]) => `${key} ${mean.toFixed(1)}`);
  console.log(`${name}: ${known.join(", ")}`);
  return Object.fromEntries(means) as Figures;
}

export const offTopic = (rows: { text: string }[]): Row[] => rows.map(({ text }) => ({ text, label: "" }));

/** BANKING77's training and test rows when a seeded quarter of its labels are unknown. */
export function withUnknown(train: Row[], test: Row[], seed: number): [Row[], Row[]] {
  const known = new Set(shuffled(labelsOf(train), seed).slice(0, 58));
  return [
    train.filter(({ label }) => known.has(label)),
    test.map((row) => (known.has(row.label) ? row : { ...row, label: "" })),
  ];
}
