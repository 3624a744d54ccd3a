import { digest } from "../../orchestrator/dispatch/journal/keys.js";
import { ConclaveError } from "../../protocol/errors.js";
import { canonicalJson, type Json } from "../../protocol/json.js";
import { readResults } from "../run/lines.js";
import { corrected, type Difference, entryOf, type Pair, Paired, SIGNIFICANT } from "../statistics.js";
import type { EvaluatedRow } from "../types.js";
import { gotOf } from "./agent.js";

/** An answer that was right and is wrong, or the other way round. */
export type ChangedRow = { line: number; trial: number; input: Json; expected: Json; got: Json; correct: boolean };

export type BaselineResult = Difference & {
  agent: string;
  /** The answers that both evaluations scored, and those that only this one has. */
  matched: number;
  unmatched: number;
  regressed: boolean;
  /** The first thousand of each kind, losses first. */
  changed: ChangedRow[];
};

const MAX_CHANGED = 1000;

/** The gate. With a margin, only a greater loss fails it. Without one, only a loss beyond chance does. */
export function hasRegressed({ change, p }: Difference, margin?: number): boolean {
  return margin === undefined ? change < 0 && p < SIGNIFICANT : -change > margin + 1e-12;
}

/** Rows are matched by content, so a file may be reordered or grow. */
const keyOf = ({ input, expected, conversation = "" }: EvaluatedRow) =>
  digest(canonicalJson([input, expected, conversation]));

type Side = { agent: string; earlier: string; paired: Paired; lost: ChangedRow[]; gained: ChangedRow[] };
type Marks = Pick<EvaluatedRow, "agent" | "trial" | "correct">[];

/** Compares rows with an earlier evaluation's. Only those that are out of order are held in memory. */
export class Baseline {
  private readonly passedOver = new Map<string, Marks[]>();
  private readonly sides: (Side & { matched: number; unmatched: number })[];

  private constructor(
    private readonly cases: AsyncGenerator<EvaluatedRow[]>,
    names: [agent: string, earlier: string][],
  ) {
    const counts = { matched: 0, unmatched: 0 };
    this.sides = names.map(([agent, earlier]) => ({
      agent,
      earlier,
      paired: new Paired(),
      lost: [],
      gained: [],
      ...counts,
    }));
  }

  /** Reads the whole file first, so that a fault in it shows before any call is paid for. */
  static async open(file: string, agents: string[]): Promise<Baseline> {
    const known = new Set<string>();
    for await (const rows of readResults(file)) for (const { agent } of rows) known.add(agent);
    const [only] = known.size === 1 ? known : [];
    const names = agents.map((agent): [string, string] => {
      const earlier = known.has(agent) ? agent : only;
      if (earlier !== undefined) return [agent, earlier];
      throw new ConclaveError("INVALID_INPUT", `the baseline has ${[...known].join(", ")}, but not "${agent}"`);
    });
    return new Baseline(readResults(file), names);
  }

  /** Takes the rows of one case. */
  async add(rows: EvaluatedRow[]): Promise<void> {
    const [first] = rows as [EvaluatedRow];
    const marks = await this.find(keyOf(first));
    for (const side of this.sides) {
      const pairs = rows
        .filter(({ agent }) => agent === side.agent)
        .map((row): Pair => {
          const { line, trial, input, expected, correct, error } = row;
          const was = marks.find((each) => each.agent === side.earlier && each.trial === trial)?.correct ?? null;
          if (was === null || correct === null) side.unmatched++;
          else {
            side.matched++;
            const list = correct ? side.gained : side.lost;
            const got = error?.message ?? gotOf(row);
            if (was !== correct && list.length < MAX_CHANGED) list.push({ line, trial, input, expected, got, correct });
          }
          return [correct, was];
        });
      side.paired.add(pairs, first.conversation);
    }
  }

  result(margin?: number): BaselineResult[] {
    const results = this.sides.map(({ agent, paired, matched, unmatched, lost, gained }) => ({
      agent,
      ...paired.difference(),
      ...{ matched, unmatched, changed: [...lost, ...gained] },
    }));
    return corrected(results).map((result) => ({ ...result, regressed: hasRegressed(result, margin) }));
  }

  async close(): Promise<void> {
    await this.cases.return(undefined);
  }

  private async find(key: string): Promise<Marks> {
    const held = this.passedOver.get(key);
    if (held?.length === 1) this.passedOver.delete(key);
    if (held) return held.shift() as Marks;
    for (let next = await this.cases.next(); !next.done; next = await this.cases.next()) {
      const other = keyOf(next.value[0] as EvaluatedRow);
      if (other === key) return next.value;
      const marks = next.value.map(({ agent, trial, correct }) => ({ agent, trial, correct }));
      entryOf(this.passedOver, other, () => []).push(marks);
    }
    return [];
  }
}
