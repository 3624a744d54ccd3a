import { setImmediate as nextTurn } from "node:timers/promises";
import { ConclaveError } from "../../../protocol/errors.js";
import type { Json } from "../../../protocol/json.js";
import type { Description } from "../../../protocol/plugin/context.js";
import type { Store } from "../../../protocol/plugin/store.js";
import type { JournalMode } from "../../../protocol/wire/step.js";
import type { Describer } from "../../dispatch/describer.js";
import { digest } from "../../dispatch/journal/keys.js";
import type { Registry } from "../../lifecycle/registry.js";
import { DESCRIPTIONS, describedIn, readAll } from "../records.js";
import type { Tasks } from "../tasks.js";

/** From a plugin's name to the digest under which its description is stored. */
type Digests = [name: string, digest: string][];

/** The descriptions that each store is known to hold. A registry gives the same object until its plugin changes. */
const stored = new WeakMap<Store, WeakMap<Description, string>>();

export interface DescriptionsDeps {
  store(): Promise<Store>;
  registry: Pick<Registry, "coordinatorOf">;
  describer: Describer;
  tasks: Tasks;
}

/**
 * How one run's plugins described themselves. A model's request holds its tools' descriptions, so it is recognised in
 * the journal only if they are as they were; and asking a plugin sets it up, which a replay must not.
 */
export class Descriptions {
  private readonly known = new Map<string, Promise<Description>>();
  private recorded: Promise<Map<string, string>> | undefined;
  private batch: { digests: Digests; written: Promise<unknown> } | undefined;

  constructor(
    private readonly deps: DescriptionsDeps,
    private readonly runId: string,
    private readonly mode: JournalMode,
  ) {}

  get(name: string): Promise<Description> {
    if (this.deps.registry.coordinatorOf(name)) return this.deps.describer.describe(name);
    let description = this.known.get(name);
    if (!description) {
      description = this.find(name);
      description.catch(() => this.known.delete(name));
      this.known.set(name, description);
    }
    return description;
  }

  private async find(name: string): Promise<Description> {
    const store = await this.deps.store();
    if (this.mode !== "new") {
      this.recorded ??= readAll<Digests>(store, describedIn(this.runId)).then((batches) => new Map(batches.flat()));
      const key = (await this.recorded).get(name);
      const record = key && (await store.get(DESCRIPTIONS, key));
      if (record) return record.value as Description;
    }
    if (this.mode === "replay") {
      throw new ConclaveError("CONFLICT", `run ${this.runId} has no recorded description of "${name}"`);
    }
    const description = await this.deps.describer.describe(name);
    await this.note(store, name, await keep(store, description));
    return description;
  }

  /** An agent asks about all its tools at once, and they share one write. */
  private note(store: Store, name: string, key: string): Promise<unknown> {
    if (!this.batch) {
      const digests: Digests = [];
      const write = () => {
        this.batch = undefined;
        return store.put(describedIn(this.runId), digest(JSON.stringify(digests)), digests);
      };
      this.batch = { digests, written: this.deps.tasks.track(nextTurn().then(write)) };
    }
    this.batch.digests.push([name, key]);
    return this.batch.written;
  }
}

/** Stores a description once for all runs, and gives its key. */
async function keep(store: Store, description: Description): Promise<string> {
  const keys = stored.get(store) ?? new WeakMap<Description, string>();
  stored.set(store, keys);
  let key = keys.get(description);
  if (!key) {
    key = digest(JSON.stringify(description));
    await store.put(DESCRIPTIONS, key, description as Json, { ifRevision: 0 });
    keys.set(description, key);
  }
  return key;
}
