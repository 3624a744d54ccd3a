import { ConclaveError } from "../../../protocol/errors.js";
import type { Json } from "../../../protocol/json.js";
import type { Space, Store } from "../../../protocol/plugin/store.js";
import type { Step } from "../../../protocol/wire/step.js";
import { RUNS, type RunRecord } from "../records.js";
import { nameOf, pack, refsIn, unpack } from "./packing.js";
import { lastSweep, piecesOf, type StoredStep } from "./spaces.js";

/**
 * In characters: the smallest step that is packed, and the smallest piece. A conversation repeats its messages in every
 * turn, so small pieces pay there.
 */
const SHARED = { step: 4096, unit: 128 };
const OWN = { step: 16_384, unit: 1024 };

/** Where a run's pieces are. `inRecord` has the long texts of its input, which its record holds already. */
type Home = { space: Space; isShared: boolean; inRecord: Map<string, Json> };

/** Stores the large inputs and outputs of one run's steps as pieces, each of them once, and puts them together again. */
export class RunValues {
  private found: Promise<Home> | undefined;
  /** The pieces of the steps that have been written. No sweep takes those. */
  private readonly stored = new Set<string>();
  private readonly loaded = new Map<string, Json>();
  private sweepSeen: number | undefined;

  constructor(
    private readonly store: Store,
    private readonly runId: string,
  ) {}

  /** Stores a step's pieces if it is large. `put` then stores the step, with the fields that refer to them. */
  async write(step: Step, put: (packed?: Partial<StoredStep>) => Promise<void>): Promise<void> {
    const fields = [step.input, step.output ?? null];
    if (roomAfter(fields, SHARED.step) > 0) return put();
    const home = await this.home();
    if (!home.isShared && roomAfter(fields, OWN.step) > 0) return put();

    const { space, isShared, inRecord } = home;
    const { unit } = isShared ? SHARED : OWN;
    const pieces = new Map<string, string>();
    const [input, output] = [pack(step.input, unit, pieces), step.output && pack(step.output, unit, pieces)];
    const roots = refsIn([input, output ?? null]);
    const before = isShared ? (this.sweepSeen ?? (await lastSweep(this.store, space))) : 0;
    const isThere = (name: string) =>
      this.stored.has(name) || inRecord.has(name) || (isShared && this.store.get(space, name));
    await this.putPieces(roots, pieces, space, isThere);
    await put({ input, output, packed: true });

    // A sweep that began before the step was there may take its pieces for unused. It spares those written since.
    const after = isShared ? await lastSweep(this.store, space) : 0;
    if (after === undefined || after !== before) await this.putPieces(roots, pieces, space, () => false);
    this.sweepSeen = after;
    for (const name of pieces.keys()) this.stored.add(name);
  }

  async read({ packed, ...step }: StoredStep): Promise<Step> {
    if (!packed) return step;
    const { input, output } = step;
    await this.load(refsIn([input, output ?? null]), await this.home());
    return { ...step, input: unpack(input, this.loaded), output: output && unpack(output, this.loaded) };
  }

  private home(): Promise<Home> {
    this.found ??= this.store.get(RUNS, this.runId).then((stored) => {
      const record = (stored?.value ?? { id: this.runId, input: null }) as RunRecord;
      const isShared = Boolean(record.conversation);
      const texts = isShared ? [] : longTexts(record.input);
      return { space: piecesOf(record), isShared, inRecord: new Map(texts.map((text) => [nameOf(text), text])) };
    });
    return this.found;
  }

  /**
   * Writes each piece after those that it refers to, so there is no need to look below one that `isThere` finds.
   */
  private async putPieces(
    roots: string[],
    pieces: Map<string, string>,
    space: Space,
    isThere: (name: string) => unknown,
  ): Promise<void> {
    const begun = new Map<string, Promise<void>>();
    const put = async (name: string): Promise<void> => {
      if (await isThere(name)) return;
      const value = JSON.parse(pieces.get(name) as string) as Json;
      await putAll(refsIn(value));
      await this.store.put(space, name, value);
    };
    const putAll = (names: string[]) => {
      for (const name of names) if (!begun.has(name)) begun.set(name, put(name));
      return Promise.all(names.map((name) => begun.get(name)));
    };
    await putAll(roots);
  }

  private async load(roots: string[], { space, inRecord }: Home): Promise<void> {
    const fetch = async (name: string) => {
      const value = inRecord.get(name) ?? (await this.store.get(space, name))?.value;
      if (value === undefined) throw new ConclaveError("NOT_FOUND", `a value of run ${this.runId} is not in the store`);
      this.loaded.set(name, value);
      return refsIn(value);
    };
    for (let names = roots; names.length; ) {
      names = (await Promise.all([...new Set(names)].filter((name) => !this.loaded.has(name)).map(fetch))).flat();
    }
  }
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

function longTexts(value: Json): string[] {
  if (typeof value === "string") return value.length >= OWN.unit ? [value] : [];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(longTexts) : [];
}
