import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Entry, Plan } from "../../config/plan.js";
import { causesOf } from "../../protocol/errors.js";
import type { Context, Program, SpawnOptions } from "../../protocol/plugin/context.js";
import { type Instance, LocalInstance } from "../../protocol/plugin/instance.js";
import { NO_PERMISSIONS, type Placement } from "../../protocol/plugin/placement.js";
import type { AnyPlugin, Catalog } from "../../protocol/plugin/plugin.js";
import type { SourceHashes } from "../../protocol/plugin/waits.js";
import { HOME } from "../../protocol/util/home.js";
import { SourceScan, stampOf } from "../../workers/code/source-scan.js";
import type { Workers } from "../../workers/index.js";
import type { Logger } from "../log.js";
import type { Scope } from "./scope.js";
import { sharedFolders } from "./shared-folders.js";

/** Finds one entry's code, loads it in its placement, and can tell later whether its files have changed. */
export class Loader {
  /** The plugin's own files. */
  files: string[] = [];
  /** Hashes of the content of its own files, wherever they lie, and of the files that its config names. */
  sourceHash = "";
  dataHash = "";
  /** Covers its paths and its packages too. */
  private bundleHash = "";
  private onDisk = { stamp: "", hash: "" };
  /** The source files of its program when it loaded, and as they were last seen under a plan. */
  private loadedSources: SourceScan | undefined;
  private latestSources: { plan: Plan; scan: SourceScan } | undefined;

  constructor(
    private readonly deps: { catalog: Catalog; workers: Workers },
    private readonly entry: Entry,
    private readonly plan: Plan,
    private readonly scope: Scope,
    private readonly own: (cleanup: () => unknown) => () => void,
  ) {}

  /** The plugin itself, if it is a built-in or an object. Getting it runs no code of the user's. */
  async inHost(): Promise<AnyPlugin | undefined> {
    const { code } = this.entry;
    if ("builtin" in code) return (await this.deps.catalog[code.builtin]?.())?.default;
    return "object" in code ? code.object : undefined;
  }

  /** `bounded` puts a time limit on running the code, which reading it does not count towards. */
  async load(log: Logger, bounded: (work: Promise<Instance>) => Promise<Instance>): Promise<Instance> {
    const { workers } = this.deps;
    const placement = this.placement();
    if (!placement) return new LocalInstance(await this.inHost(), this.entry.config, this.scope);
    const bundle = await workers.bundle(placement);
    ({ hash: this.bundleHash, files: this.files } = bundle);
    this.sourceHash = await hashFiles(this.files);
    return bounded(workers.load(placement, bundle, this.scope, log));
  }

  /** To be called once the plugin has loaded, since only its config schema knows which files it reads. */
  async noteData(): Promise<void> {
    this.dataHash = await hashFiles(this.scope.dataFiles);
    this.loadedSources = this.scanSources(this.plan);
  }

  /** The source files that its program had when it loaded. */
  get programFiles(): string[] {
    return this.loadedSources?.files ?? [];
  }

  /** The hashes of its program's source files as they are on disk. `plan` says which other plugins there now are. */
  currentSources(plan: Plan, mayLag = false): SourceHashes | undefined {
    return this.scanSources(plan, mayLag)?.hashes;
  }

  /** What `dataHash` would be now. It reads the files only if they have been touched since the last time. */
  currentDataHash(): string {
    const files = [...this.scope.dataFiles];
    const stamp = files.map(stampOf).join();
    if (stamp !== this.onDisk.stamp) this.onDisk = { stamp, hash: hashAll(files.map(readOrEmpty)) };
    return this.onDisk.hash;
  }

  /** Code that was never read counts as changed only if that was a failure. */
  async hasChanged(hasFailed: boolean): Promise<boolean> {
    if ((await hashFiles(this.scope.dataFiles)) !== this.dataHash) return true;
    if (!isDeepStrictEqual(this.currentSources(this.plan), this.loadedSources?.hashes)) return true;
    const placement = this.placement();
    if (!placement || (!this.bundleHash && !hasFailed)) return false;
    const bundle = await this.deps.workers.bundle(placement).catch(() => undefined);
    return (bundle?.hash ?? "") !== this.bundleHash;
  }

  /** Starts a program with the entry's grants, which lasts no longer than `ctx.signal`. */
  async spawn(options: SpawnOptions, { signal, log }: Context): Promise<Program> {
    const { name, maxMemory, permissions = NO_PERMISSIONS } = this.entry;
    signal.throwIfAborted();
    const program = await this.deps.workers.spawn(
      { name, dir: this.plan.source.dir, maxMemory, permissions },
      options,
      log,
    );
    const disown = this.own(program.kill);
    signal.addEventListener("abort", program.kill);
    program.exited.then(() => {
      signal.removeEventListener("abort", program.kill);
      disown();
    });
    if (signal.aborted) await program.kill();
    signal.throwIfAborted();
    return program;
  }

  /** An error's message, after the file and line of the plugin's own that it came from. */
  locate(message: string, error: unknown): string {
    if (this.files.some((file) => message.startsWith(`${file}:`))) return message;
    const stacks = Array.from(causesOf(error), (cause) => String(Object(cause).stack));
    for (const frame of stacks.flatMap((stack) => stack.match(/^\s+at .*/gm) ?? [])) {
      const file = this.files.find((each) => frame.includes(`${each}:`));
      if (file) return `${file}:${Number.parseInt(frame.split(`${file}:`)[1] as string, 10)}: ${message}`;
    }
    return message;
  }

  private scanSources(plan: Plan, mayLag = false): SourceScan | undefined {
    const { program, dir } = this.scope;
    if (!program) return undefined;
    if (this.latestSources?.plan !== plan || !this.latestSources.scan.isCurrent(mayLag)) {
      const { name, permissions = NO_PERMISSIONS } = this.entry;
      this.latestSources = { plan, scan: new SourceScan({ ...program, dir, permissions }, sharedFolders(plan, name)) };
    }
    return this.latestSources.scan;
  }

  private placement(): Placement | undefined {
    const { code, name, config, isolation, concurrency, warm, workers, maxMemory, grace, idleTimeout } = this.entry;
    if (!("file" in code)) return undefined;
    const { dir, file } = this.plan.source;
    return {
      ...{ name, config, isolation, concurrency, warm, workers, maxMemory, grace, idleTimeout, dir },
      file: code.file,
      root: code.root,
      lib: this.entry.lib,
      private: [join(dir, HOME), ...(file ? [file] : [])],
      maxPayload: this.plan.config.limits.payload,
      idempotent: this.entry.idempotent,
      startTimeout: this.entry.startTimeout,
      inspect: this.entry.inspect,
      permissions: this.entry.permissions ?? NO_PERMISSIONS,
    };
  }
}

async function hashFiles(files: Iterable<string>): Promise<string> {
  return hashAll(await Promise.all([...files].map((file) => readFile(file).catch(() => ""))));
}

function hashAll(contents: (Buffer | string)[]): string {
  return contents.map((content) => hash("sha256", content)).join();
}

function readOrEmpty(file: string): Buffer | string {
  try {
    return readFileSync(file);
  } catch {
    return "";
  }
}
