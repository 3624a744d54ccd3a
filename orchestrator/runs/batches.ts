import { ConclaveError } from "../../protocol/errors.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Definitions } from "./definitions.js";
import type { Owners } from "./owners.js";
import { BATCHES, FORMAT } from "./records.js";

/** All that is needed to run a batch again. Row n is the recorded run `<id>.<n>`. */
export type Batch = {
  id: string;
  file: string;
  /** Of the file's content. */
  hash: string;
  field?: string;
  agent: string;
  conversation?: string;
  user?: string;
  concurrency: number;
  out?: string;
  json?: boolean;
};

export type BatchRecord = Batch & { format: number; definition: string; owner?: string; startedAt: number };

export interface BatchesDeps {
  store(): Promise<Store>;
  owners: Owners;
  definitions: Definitions;
}

/** Keeps a batch to one request, one definition and one process at a time. */
export class Batches {
  readonly #deps: BatchesDeps;

  constructor(deps: BatchesDeps) {
    this.#deps = deps;
  }

  async find(id: string): Promise<BatchRecord | undefined> {
    return (await (await this.#deps.store()).get(BATCHES, id))?.value as BatchRecord | undefined;
  }

  /** Takes the batch for as long as this orchestrator is open, or throws CONFLICT. */
  async claim(batch: Batch, force = false): Promise<void> {
    const { owners, definitions } = this.#deps;
    const store = await this.#deps.store();
    const stored = await store.get(BATCHES, batch.id);
    const earlier = stored?.value as BatchRecord | undefined;
    const busy = new ConclaveError("CONFLICT", `batch ${batch.id} is already running`);
    if (earlier) {
      const differing = (["hash", "field", "agent", "conversation", "user"] as const).find(
        (key) => earlier[key] !== batch[key],
      );
      if (differing) {
        const what = differing === "hash" ? batch.file : `the ${differing}`;
        throw new ConclaveError(
          "CONFLICT",
          `${what} has changed since batch ${batch.id} began; restore it, or start a new batch`,
        );
      }
      if (earlier.owner && (await owners.isAlive(earlier.owner))) throw busy;
      if (!force) await definitions.requireUnchanged(earlier);
    }
    const [owner, definition] = await Promise.all([owners.join(), definitions.current()]);
    const record: BatchRecord = { ...batch, format: FORMAT, definition, owner, startedAt: Date.now() };
    if ((await store.put(BATCHES, batch.id, record, { ifRevision: stored?.revision ?? 0 })) === null) throw busy;
  }
}
