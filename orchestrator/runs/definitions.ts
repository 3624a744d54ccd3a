import { pluginOf } from "../../config/names.js";
import { type Plan, STORE } from "../../config/plan.js";
import { withoutSecret } from "../../config/secrets.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Approval, SourceHashes, Stamp } from "../../protocol/plugin/waits.js";
import type { Step } from "../../protocol/wire/step.js";
import { digest } from "../dispatch/journal/keys.js";
import type { Remote } from "../dispatch/remote.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Version } from "../lifecycle/version.js";
import { RUNS, type RunRecord, readAll, stepsOf, waitsOf } from "./records.js";
import type { StoredWait } from "./waits/ledger.js";
import { sourcesDiffer } from "./waits/stamps.js";

const DEFINITIONS = ["definitions"];

/** A hash of a plugin's config and one of its code. The second is empty where another process hosts it. */
type Hashes = [config: string, code: string];
/** The hashes for each name. A program also has those of its source files, which older definitions lack. */
type Definition = Record<string, Hashes | [...Hashes, sources: SourceHashes]>;

/** Marks a hash of the content of a plugin's files. Format 1 also has hashes of their paths, which cannot be compared. */
const BY_CONTENT = "content:";

/** A run or a batch. */
type Started = Pick<RunRecord, "id" | "agent" | "definition">;

export interface DefinitionsDeps {
  config: ActiveConfig;
  registry: Pick<Registry, "slots">;
  store(): Promise<Store>;
  remote(): Pick<Remote, "stampsOf"> | undefined;
}

/** Remembers what each run began with, so that a resume can tell that it would mix two versions. */
export class Definitions {
  private readonly saved = new WeakMap<Plan, { name: Promise<string>; readers: Version[]; live: string }>();

  constructor(private readonly deps: DefinitionsDeps) {}

  /** Stores the running definition, once, and gives its name. */
  current(): Promise<string> {
    const { plan } = this.deps.config;
    const save = async () => {
      const definition = this.describe();
      // Every record holds the name, and a slice of a longer string would slow `JSON.stringify` for all of the record.
      const name = [...digest(JSON.stringify(definition))].join("");
      await (await this.deps.store()).put(DEFINITIONS, name, definition, { ifRevision: 0 });
      return name;
    };
    const saved = this.saved.get(plan);
    const readers =
      saved?.readers ?? [...this.deps.registry.slots.values()].map(({ version }) => version).filter(readsDisk);
    // Every run passes here, so the sources may lag for a moment. An approval takes an exact stamp of its own.
    const onDisk = (version: Version) => [dataHashOf(version), version.loader.currentSources(plan, true)];
    const live = readers.length ? JSON.stringify(readers.map(onDisk)) : "";
    if (saved?.live === live) return saved.name;
    const name = save();
    name.catch(() => this.saved.delete(plan));
    this.saved.set(plan, { name, readers, live });
    return name;
  }

  async requireUnchanged(record: Started): Promise<void> {
    const changed = await this.changedSince(record);
    if (changed.length) throw changeError(changed, record.id);
  }

  /**
   * A run that waits for people outlasts deploys, but an approval is for the plugin as it was: this refuses if anything
   * that it covers has changed.
   */
  requireApproved(approvals: Approval[], changed: string[], runId: string): void {
    const covered = approvals.flatMap(({ plugin }) => this.coveredBy(plugin));
    const differing = changed.filter((name) => covered.includes(name));
    if (differing.length) throw changeError(differing, runId);
  }

  /** A plugin as this process would run it. Nothing, if another hosts it. */
  stampOf(name: string): Stamp | undefined {
    const { slots } = this.deps.registry;
    const slot = slots.get(name);
    if (!slot || slot.isRemote) return undefined;
    const versions = [name, ...slot.version.entry.middleware].flatMap((each) => slots.get(each)?.version ?? []);
    const granted = versions.flatMap(({ entry }) => entry.permissions?.env ?? []).sort();
    const variables = granted.map((key) => [key, withoutSecret(key, process.env[key] ?? "")]);
    const isLoaded = versions.every(({ instance }) => instance);
    const sources = versions.flatMap((version) =>
      Object.entries(this.sourcesOf(version) ?? {}).map(([key, hash]) => [`${version.entry.name} ${key}`, hash]),
    );
    return {
      code: isLoaded ? digest(JSON.stringify(versions.map((version) => this.hashes(version)))) : undefined,
      env: digest(JSON.stringify(variables.filter(([, value]) => value))),
      sources: sources.length ? Object.fromEntries(sources) : undefined,
    };
  }

  /** The same for each process that a call from here could reach. */
  stampsOf(name: string): Stamp[] {
    const own = this.stampOf(name);
    return own ? [own] : (this.deps.remote()?.stampsOf(name) ?? []);
  }

  /** Whether a run has been forced over a change, or is meeting one in this process. */
  async isRedefined(runId: string): Promise<boolean> {
    const record = (await (await this.deps.store()).get(RUNS, runId))?.value as RunRecord | undefined;
    return record !== undefined && (record.wasForced || (await this.changedSince(record)).length > 0);
  }

  /** The plugins that are no longer what they were, among those that the run has used or that its agent names. */
  async changedSince(record: Started): Promise<string[]> {
    if (!record.definition || record.definition === (await this.current())) return [];
    const store = await this.deps.store();
    const before = ((await store.get(DEFINITIONS, record.definition))?.value ?? {}) as Definition;
    const now = this.describe();
    const steps = await readAll<Step>(store, stepsOf(record.id));
    // A call that waits has no step yet, nor have its callers, and the config need not name them.
    const waits = await readAll<StoredWait>(store, waitsOf(record.id));
    const involved = new Set([
      record.agent,
      ...steps.flatMap(({ path }) => path),
      ...waits.flatMap(({ call, plugin }) => call?.path ?? [plugin]),
      ...waits.flatMap((wait) => (wait.kind === "approval" && !wait.usedAt ? this.coveredBy(wait.plugin) : [])),
    ]);
    for (const name of involved) {
      const version = this.deps.registry.slots.get(name)?.version;
      for (const other of version ? [...version.scope.references, ...version.entry.middleware] : [])
        involved.add(other);
    }
    // Workers may reach one store by different addresses.
    involved.delete(STORE);
    return [...involved].filter((name) => {
      const [was, is] = [before[name], now[name]];
      return was?.[0] !== is?.[0] || codeDiffers(was?.[1], is?.[1]) || sourcesDiffer(was?.[2], is?.[2]);
    });
  }

  /** A plugin, and those that the config shows to do its work: its middleware, callees and dependencies, and theirs. */
  private coveredBy(plugin: string): string[] {
    const { slots } = this.deps.registry;
    const covered = new Set([plugin]);
    for (const name of covered) {
      const version = slots.get(name)?.version;
      if (!version) continue;
      const { entry, scope, dependencies } = version;
      // A glob does not say which plugins are really called.
      const granted = entry.permissions?.call.flatMap((each) => pluginOf(each, version.plan.names) ?? []) ?? [];
      for (const other of [...entry.middleware, ...scope.references, ...granted, ...Object.keys(dependencies)])
        covered.add(other);
    }
    return [...covered];
  }

  private describe(): Definition {
    const pairs = [...this.deps.registry.slots].map(([name, { version }]) => {
      const sources = this.sourcesOf(version);
      return [name, sources ? [...this.hashes(version), sources] : this.hashes(version)];
    });
    return Object.fromEntries(pairs);
  }

  private sourcesOf({ loader }: Version): SourceHashes | undefined {
    return loader.currentSources(this.deps.config.plan);
  }

  /** Placement, limits and secrets are left out: changing them changes no result. */
  private hashes(version: Version): Hashes {
    const [{ entry }, { sourceHash }, dataHash] = [version, version.loader, dataHashOf(version)];
    const text = (value: unknown) => {
      const seen = new Set<unknown>();
      const plain = (key: string, inner: unknown) => {
        if (typeof inner === "string") return withoutSecret(key, inner);
        if (typeof inner === "function" || typeof inner === "bigint") return String(inner);
        if (typeof inner !== "object" || inner === null) return inner;
        const isData = (Array.isArray(inner) || inner.constructor === Object) && !seen.has(inner);
        seen.add(inner);
        return isData ? inner : null;
      };
      return JSON.stringify(value, plain);
    };
    const config = text(["builtin" in entry.code && entry.code.builtin, entry.config, entry.middleware]);
    if (sourceHash) return [digest(config), BY_CONTENT + digest(sourceHash + dataHash)];
    if (!("object" in entry.code)) return [digest(config), dataHash && digest(dataHash)];
    const { object } = entry.code;
    return [digest(config), digest(String(typeof object === "function" ? object : object.execute))];
  }
}

function hasLiveFiles({ instance, scope }: Version): boolean {
  return scope.hasLiveFiles || (instance?.traits.spawns === true && scope.dataFiles.size > 0);
}

function readsDisk(version: Version): boolean {
  return hasLiveFiles(version) || version.scope.program !== undefined;
}

/** A live file, such as a program's script, is read at each use, so an edit takes effect with no reload. */
function dataHashOf(version: Version): string {
  return hasLiveFiles(version) ? version.loader.currentDataHash() : version.loader.dataHash;
}

function codeDiffers(was: string | undefined, is: string | undefined): boolean {
  return Boolean(was && is && was.startsWith(BY_CONTENT) === is.startsWith(BY_CONTENT) && was !== is);
}

export function changeError(changed: string[], id: string): ConclaveError {
  const names = changed.map((name) => `"${name}"`).join(", ");
  const ways = "restore it, start again, or resume with --force to keep the finished steps anyway";
  return new ConclaveError("CONFLICT", `the definition of ${names} has changed since ${id} began; ${ways}`);
}
