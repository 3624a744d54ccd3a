import { ConclaveError } from "../../../protocol/errors.js";
import type { Json } from "../../../protocol/json.js";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Outcome, Step } from "../../../protocol/wire/step.js";
import { RUNS, type RunRecord, type StoredRun, scan, stepsOf } from "../records.js";
import { bundledPieces, bundledSteps, type StepEntry } from "./bundles.js";
import { longStrings, nameOf, type Packed, pack, unpack } from "./packing.js";
import { SharedPieces } from "./shared-pieces.js";
import { homeOf, namesInStep, type StoredStep, spaceOf } from "./spaces.js";

/** In characters: the smallest step that is packed. A conversation repeats its messages in every turn, so it pays sooner. */
const SMALLEST = { shared: 4096, own: 16_384 };

/** Where a run's pieces go. `stored` names its own that are there already, or that its record holds as input. */
type Target = { home: Space; shared?: SharedPieces; stored: Set<string> };

/** Stores the large inputs and outputs of one run's steps as pieces, each of them once. */
export class RunValues {
  private target: Promise<Target> | undefined;

  constructor(
    private readonly store: Store,
    private readonly runId: string,
  ) {}

  /** Stores a step's pieces if that saves room. `put` then stores the step, with the fields that refer to them. */
  async write(step: Step, put: (packed?: Partial<StoredStep>) => Promise<void>): Promise<void> {
    this.target ??= this.findTarget();
    const { home, shared, stored } = await this.target;
    if (!shared && isSmall(step, SMALLEST.own)) return put();

    const pieces = new Map<string, string>();
    const [input, output] = [
      pack(step.input, pieces),
      step.output === undefined ? undefined : pack(step.output, pieces),
    ];
    const putStep = () => put({ input, output, packed: true });
    if (shared) return shared.write(pieces, putStep);
    const added = [...pieces].filter(([name]) => !stored.has(name));
    await Promise.all(added.map(([name, text]) => this.store.put(spaceOf(home, name), name, text)));
    for (const [name] of added) stored.add(name);
    await putStep();
  }

  private async findTarget(): Promise<Target> {
    const record = await readRecord(this.store, this.runId);
    const home = homeOf(record);
    const shared = record.conversation ? new SharedPieces(this.store, home, record) : undefined;
    return { home, shared, stored: new Set(piecesInRecord(record).keys()) };
  }
}

/** Which of a step's values a reader needs. The others may be left out. */
type Needs = (step: Step) => "all" | "output" | "nothing";

/** A run's steps, in the order that they were written, each with its whole input and output. */
export async function readOutcomes(store: Store, runId: string, needs?: Needs): Promise<Outcome[]> {
  // Records are read before bundles, so that what is moved meanwhile is found in one of them.
  const loose: StepEntry[] = [];
  for await (const { key, value } of scan(store, stepsOf(runId))) loose.push([key, value as StoredStep]);
  const record = await readRecord(store, runId);
  const mayBeBundled = record.conversation && record.status === "done";
  const steps = [
    ...new Map([
      ...(mayBeBundled ? await bundledSteps(store, homeOf(record), runId) : []),
      ...loose,
      ...lastStepOf(record),
    ]),
  ];
  for (const entry of needs ? steps : []) {
    const [step, needed] = [entry[1], needs?.(entry[1])];
    if (!step.packed || needed === "all") continue;
    entry[1] = { ...step, input: pack(null, new Map()), output: needed === "output" ? step.output : undefined };
  }
  const pieces = await readPieces(store, record, new Set(steps.flatMap(([, step]) => namesInStep(step))));
  const whole = (value: Json) => unpack(value as Packed, pieces);
  return steps.map(([id, { packed, ...step }]) => ({
    id,
    step: packed ? { ...step, input: whole(step.input), output: step.output && whole(step.output) } : step,
  }));
}

async function readPieces(store: Store, record: RunRecord, names: Set<string>): Promise<Map<string, string>> {
  if (names.size === 0) return new Map();
  const [home, pieces] = [homeOf(record), piecesInRecord(record)];
  const missing = () => [...names].filter((name) => !pieces.has(name));
  const found = await Promise.all(missing().map((name) => store.get(spaceOf(home, name), name)));
  for (const piece of found) if (piece) pieces.set(piece.key, piece.value as string);
  if (missing().length) for (const [name, text] of await bundledPieces(store, home, missing())) pieces.set(name, text);
  if (missing().length) throw new ConclaveError("NOT_FOUND", `a value of run ${record.id} is not in the store`);
  return pieces;
}

async function readRecord(store: Store, id: string): Promise<StoredRun> {
  return ((await store.get(RUNS, id))?.value ?? { id, input: null }) as RunRecord;
}

function lastStepOf({ lastStep, input, result }: StoredRun): StepEntry[] {
  return lastStep && result?.ok ? [[lastStep.key, { ...lastStep, input, output: result.output }]] : [];
}

/** A conversation's pieces must outlive the run, so they never stay in its record. */
function piecesInRecord({ conversation, input }: RunRecord): Map<string, string> {
  return new Map(conversation ? [] : longStrings(input).map((text) => [nameOf(text), text]));
}

/** A small step is stored as it is. */
export function isSmall({ input, output }: Step, size = SMALLEST.shared): boolean {
  return roomAfter(output, roomAfter(input, size - 2)) > 0;
}

/** About what is left of `room` characters after this value's JSON. It stops counting when none is. */
function roomAfter(value: Json | undefined, room: number): number {
  if (typeof value === "string") return room - value.length - 3;
  if (typeof value !== "object" || value === null) return room - 5;
  let left = room - 2;
  if (Array.isArray(value)) for (let i = 0; i < value.length && left > 0; i++) left = roomAfter(value[i], left);
  else for (const key in value) if (left > 0) left = roomAfter(value[key], left - key.length - 3);
  return left;
}
