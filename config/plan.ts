import { resolve } from "node:path";
import type { ZodType } from "zod";
import { isJsonObject } from "../protocol/json.js";
import { type Isolation, NO_PERMISSIONS, type Permissions } from "../protocol/plugin/placement.js";
import type { AnyPlugin, Catalog } from "../protocol/plugin/plugin.js";
import { checkSettings, type Problem } from "../protocol/settings/problems.js";
import { didYouMean } from "../protocol/settings/suggest.js";
import { type Discovered, discover, isPath, type Located, locatePackage, locatePath } from "./discovery.js";
import { displayPath, type Source } from "./document.js";
import { entryOf, McpServer } from "./mcp-servers.js";
import { noSuchPlugin } from "./names.js";
import { NatsSettings } from "./nats.js";
import { Config, Name, Settings } from "./schema.js";

type Path = Problem["path"];
type Fields = Record<string, unknown>;

export const STORE = "store";

/** The grants that the orchestrator enforces, and so hold in every placement. */
const HOST_GRANTS = ["call", "events", "store", "provide"];

export type Code = { builtin: string } | { object: AnyPlugin } | Located;

/** One name in the config, with its defaults filled in and its code found. */
export interface Entry extends Omit<Settings, "use" | "middleware" | "permissions" | "isolation" | "enabled"> {
  name: string;
  /** What `use` resolved to, for people. */
  use: string;
  code: Code;
  kind: "agent" | "plugin";
  /** It has `mode` or `model`, so its own settings stand beside the core's and not under `config`. */
  hasFlatConfig: boolean;
  enabled: boolean;
  /** An installed package that the config never names. Being installed is no licence to listen to users' messages. */
  isUnlisted: boolean;
  isolation: Isolation;
  /** The config's `lib`, for a plugin that is a file. It is part of the entry, so that a change reloads the plugin. */
  lib?: string[];
  /** Its process waits for a debugger. */
  inspect?: boolean;
  /** Absent for trusted code, which may call anything. */
  permissions: Permissions | undefined;
  /** What is wrong with the grants of an inline plugin, unless it turns out to declare `spawns`. */
  unlessSpawns: Problem[];
  /** Outermost first. */
  middleware: string[];
  /** Where it stands in the config. */
  at: Path;
}

/** What a config asks for. It is usable only if it has no problems. */
export interface Plan {
  source: Source;
  config: Config;
  entries: Map<string, Entry>;
  /** The global middleware that is enabled, outermost first. */
  middleware: string[];
  /** Every name, those whose entry is faulty too, so that one fault is not also told as a dangling name. */
  names: Set<string>;
  /** Present if nobody chose a store: the one that replaces `memory` should the plugins turn out to need approvals. */
  lastingStore?: Entry;
  /** The store keeps nothing past the end of the process. */
  isStoreVolatile: boolean;
  problems: Problem[];
}

/** What has been done to a name while running: an entry in place of the file's, fields laid over it, or its removal. */
export type Change = { entry?: unknown; settings?: Fields; isRemoved?: boolean };

/** The plugins that come with the product, and the parts that some of them play. */
export interface PluginLibrary {
  catalog: Catalog;
  /** The names that `mode` takes. */
  modes: string[];
  /** The plugin for an entry that has `model`, and no `use` or `mode`. */
  modelAgent: string;
  /** The plugin for an entry of `mcpServers`. */
  mcpClient: string;
  /** The stores for a config that names none: by default, if a run can pause, and with NATS. */
  stores: { volatile: string; lasting: string; clustered: string };
  /** Turns another library's object, such as a provider's model, into a plugin. Gives undefined for anything else. */
  adapt(object: unknown): AnyPlugin | undefined;
}

export interface PlanOptions {
  library: PluginLibrary;
  defaultStore?: string;
  changes: Map<string, Change>;
  nats?: string;
  inspect?: string;
}

export function makePlan(source: Source, options: PlanOptions): Plan {
  return new Planner(source, options).plan();
}

class Planner {
  private readonly problems: Problem[];
  private readonly entries = new Map<string, Entry>();
  private readonly unlisted = new Set<string>();
  private readonly written = new Map<string, { fields: Fields; at: Path }>();
  private readonly config: Config;
  private readonly discovered: Map<string, Discovered>;

  constructor(
    private readonly source: Source,
    private readonly options: PlanOptions,
  ) {
    this.problems = [...source.problems];
    this.config = this.check(Config, source.value, []);
    if (options.nats) this.config.nats = { ...(this.config.nats ?? NatsSettings.parse({})), url: options.nats };
    if (!this.config.nats?.url) this.config.nats = undefined;
    this.discovered = discover(source.dir, this.config.discover, this.problems);
  }

  plan(): Plan {
    const { config, written, entries, problems, source } = this;
    this.gather();
    const everywhere = config.middleware.map((item, i) => this.middleware(item, "", ["middleware", i]));
    // Middleware written in place joins `written` as the loop goes, and is then visited too.
    for (const [name, { fields, at }] of written) this.define(name, fields, at);

    const layers = new Set([STORE, ...everywhere, ...[...entries.values()].flatMap((entry) => entry.middleware)]);
    const isOn = (name: string) => entries.get(name)?.enabled !== false;
    for (const entry of entries.values()) {
      if (entry.approval && layers.has(entry.name)) {
        this.report(
          [...entry.at, "approval"],
          "middleware cannot wait for approval; set it on the plugin that is wrapped",
        );
      }
      entry.middleware = (layers.has(entry.name) ? entry.middleware : [...everywhere, ...entry.middleware]).filter(
        isOn,
      );
    }
    if (this.options.inspect !== undefined) this.inspect(this.options.inspect);
    if (config.entry !== undefined) this.requireName(config.entry, ["entry"]);
    const middleware = everywhere.filter(isOn);
    return {
      source,
      config,
      entries,
      middleware,
      names: new Set(written.keys()),
      lastingStore: this.lastingStore(),
      isStoreVolatile: entries.get(STORE)?.use === this.options.library.stores.volatile,
      problems,
    };
  }

  /** A plugin that stands at a breakpoint must not be taken for a stuck one. */
  private inspect(name: string): void {
    const entry = this.entries.get(name);
    const patient = { timeout: Infinity, startTimeout: Infinity, grace: 2 ** 30, warm: true, workers: 1 };
    if (!entry) this.requireName(name, []);
    else if (entry.isolation === "process") Object.assign(entry, patient, { inspect: true });
    else this.report(entry.at, "--inspect needs isolation: process");
  }

  private lastingStore(): Entry | undefined {
    const { config, options, entries } = this;
    if (config.store || config.nats || options.defaultStore) return undefined;
    const { lasting } = options.library.stores;
    const memory = entries.get(STORE);
    return memory && { ...memory, use: lasting, code: { builtin: lasting } };
  }

  /** Collects every name: from the file, from changes made while running, from discovery, and the store. */
  private gather(): void {
    const { config, written, options } = this;
    for (const section of ["mcpServers", "plugins", "agents"] as const) {
      for (const [name, value] of Object.entries(config[section] ?? {})) {
        const at = [section, name];
        const holder = written.get(name)?.at.join(".");
        if (holder) this.report(at, `the name "${name}" is taken by both ${holder} and ${at.join(".")}`);
        else if (section !== "mcpServers") written.set(name, { fields: this.expand(value), at });
        else written.set(name, { fields: entryOf(this.check(McpServer, value, at), options.library.mcpClient), at });
      }
    }
    for (const [name, { isPackage }] of this.discovered) {
      if (written.has(name)) continue;
      written.set(name, { fields: {}, at: ["plugins", name] });
      if (isPackage && !options.changes.has(name)) this.unlisted.add(name);
    }
    for (const [name, { entry, settings, isRemoved }] of options.changes) {
      const fields = entry === undefined ? written.get(name)?.fields : this.expand(entry);
      if (!fields || isRemoved) written.delete(name);
      else written.set(name, { fields: { ...fields, ...settings }, at: written.get(name)?.at ?? ["plugins", name] });
    }
    for (const [name, { at }] of written) {
      if (name === STORE) this.report(at, `the name "${STORE}" is kept for the top-level store setting`);
      for (const { message } of checkSettings(Name, name).problems) this.report(at, message);
    }
    const { volatile, clustered } = options.library.stores;
    let store = this.expand(config.store || (config.nats ? clustered : (options.defaultStore ?? volatile)));
    const { runs: _runs, ...connection } = config.nats ?? {};
    if (store.use === clustered) store = { ...store, config: { ...connection, ...(store.config as object) } };
    written.set(STORE, { fields: { warm: false, ...store }, at: [STORE] });
  }

  private define(name: string, fields: Fields, at: Path): void {
    const hasFlatConfig = fields.mode !== undefined || (fields.model !== undefined && fields.use === undefined);
    const isCore = ([key]: [string, unknown]) => !hasFlatConfig || (key !== "config" && key in Settings.shape);
    const pairs = Object.entries(fields);
    const { use, middleware, ...settings } = this.check(Settings, Object.fromEntries(pairs.filter(isCore)), at);
    if (hasFlatConfig) {
      if (use !== undefined) this.report([...at, "use"], "an agent has use or mode, not both");
      if (fields.mode !== undefined && !settings.mode) return;
      settings.config = Object.fromEntries(pairs.filter((pair) => !isCore(pair)));
    }
    const code = hasFlatConfig ? this.findMode(name, settings.mode, at) : this.find(name, use, at);
    if (!code) return;

    const manifest = "file" in code ? code.manifest : undefined;
    const isolation = settings.isolation ?? ("file" in code ? "process" : "inline");
    if (isolation !== "inline" && !("file" in code)) {
      this.report([...at, "isolation"], "built-ins and objects run inline; only a path or a package can be isolated");
    }
    this.entries.set(name, {
      ...settings,
      name,
      use: "builtin" in code ? code.builtin : "file" in code ? displayPath(code.root ?? code.file) : "(object)",
      code,
      kind: at[0] === "agents" ? "agent" : "plugin",
      hasFlatConfig,
      lib: "file" in code ? this.config.lib.map((folder) => resolve(this.source.dir, folder)) : undefined,
      enabled: settings.enabled ?? manifest?.enabled ?? true,
      isUnlisted: this.unlisted.has(name),
      description: settings.description ?? manifest?.description,
      dependencies: { ...manifest?.dependencies, ...settings.dependencies },
      isolation,
      ...this.grants(settings.permissions, isolation, "file" in code, [...at, "permissions"]),
      middleware: middleware.map((item, i) => this.middleware(item, name, [...at, "middleware", i])),
      at,
    });
  }

  /** A string, a function or a plugin object is short for `{ use: it }`. */
  private expand(written: unknown): Fields {
    if (written === null || written === undefined) return {};
    if (!isJsonObject(written) || this.options.library.adapt(written)) return { use: written };
    return ["execute", "setup", "on"].some((key) => key in written) ? { use: written } : written;
  }

  /** A mode is one of the built-in ones, or a plugin of the user's by its path or its package. */
  private findMode(name: string, mode: string | undefined, at: Path): Code | undefined {
    const { modes, modelAgent } = this.options.library;
    if (mode === undefined || modes.includes(mode)) return { builtin: mode ?? modelAgent };
    if (isPath(mode) || this.discovered.has(mode) || locatePackage(mode, this.source.dir))
      return this.find(name, mode, at, "mode");
    const hint = didYouMean(mode, modes) || ", or the path of your own";
    this.report([...at, "mode"], `must be one of ${modes.join(", ")}${hint}`);
    return undefined;
  }

  private find(name: string, use: unknown, at: Path, key = "use"): Code | undefined {
    const { catalog, adapt } = this.options.library;
    const namesake = this.discovered.get(name);
    try {
      let code: Code | undefined;
      if (use === undefined) code = namesake;
      else if (typeof use !== "string") code = { object: adapt(use) ?? (use as AnyPlugin) };
      else if (isPath(use)) code = locatePath(use, this.source.dir);
      else if (Object.hasOwn(catalog, use)) code = { builtin: use };
      else code = this.discovered.get(use) ?? locatePackage(use, this.source.dir);

      if (use === undefined && !code)
        throw new Error(`needs use, mode or model${didYouMean(name, this.discovered.keys())}`);
      if (!code) {
        const near = didYouMean(String(use), [...Object.keys(catalog), ...this.discovered.keys()]);
        throw new Error(
          `"${use}" is not a built-in or an installed package${near || "; a file's path starts with ./"}`,
        );
      }
      if (namesake && !("file" in code && code.file === namesake.file)) {
        throw new Error(`the name "${name}" is taken by both this entry and ${displayPath(namesake.root)}`);
      }
      return code;
    } catch (error) {
      this.report(use === undefined || at[0] === STORE ? at : [...at, key], (error as Error).message);
      return undefined;
    }
  }

  private grants(
    written: Settings["permissions"],
    isolation: Isolation,
    canIsolate: boolean,
    at: Path,
  ): Pick<Entry, "permissions" | "unlessSpawns"> {
    const unlessSpawns: Problem[] = [];
    if (!written && (isolation === "inline" || isolation === "thread")) return { permissions: undefined, unlessSpawns };
    const given = Object.entries(written ?? {}).filter(([, grant]) => grant !== undefined);
    const granted: Permissions = { ...NO_PERMISSIONS, ...Object.fromEntries(given) };
    if (isolation !== "process") {
      // Any other grant would be a promise that nothing keeps.
      for (const key of Object.keys(written ?? {}).filter((each) => !HOST_GRANTS.includes(each))) {
        // In wasm, `read` says what may be imported.
        if (key === "read" && isolation === "wasm") continue;
        const why = isolation === "wasm" ? "wasm has no such access to grant" : `${isolation} cannot enforce it`;
        const message = canIsolate
          ? `isolation: ${why}; use isolation: process, or remove "${key}"`
          : `it runs inline and starts no program, so nothing can enforce this grant; remove "${key}"`;
        if (isolation === "inline") unlessSpawns.push({ path: [...at, key], message });
        else this.report([...at, key], message);
      }
    }
    const absolute = (paths: string[]) => paths.map((path) => resolve(this.source.dir, path));
    return { permissions: { ...granted, read: absolute(granted.read), write: absolute(granted.write) }, unlessSpawns };
  }

  /** The name of a middleware plugin. One that is written in place gets an entry of its own. */
  private middleware(item: unknown, owner: string, at: Path): string {
    if (
      typeof item === "string" &&
      !isPath(item) &&
      (this.written.has(item) || !Object.hasOwn(this.options.library.catalog, item))
    ) {
      this.requireName(item, at, Object.keys(this.options.library.catalog));
      return item;
    }
    const fields = this.expand(item);
    const label = typeof fields.use === "string" && !isPath(fields.use) ? fields.use : "middleware";
    const name = `${owner}#${label}${at.at(-1) || ""}`;
    this.written.set(name, { fields, at });
    return name;
  }

  private requireName(name: string, at: Path, others: string[] = []): void {
    if (!this.written.has(name)) this.report(at, noSuchPlugin(name, [...this.written.keys(), ...others]));
  }

  /** Reports the faulty keys and goes on without them, so that the rest is checked too. */
  private check<T>(schema: ZodType<T>, value: unknown, at: Path): T {
    const result = checkSettings(schema, value);
    if (result.value !== undefined) return result.value;
    for (const { path, message } of result.problems) this.report([...at, ...path], message);
    const faulty = new Set(result.problems.map(({ path }) => path[0]));
    const sound = faulty.has(undefined) ? [] : Object.entries(value as Fields).filter(([key]) => !faulty.has(key));
    return schema.parse(Object.fromEntries(sound));
  }

  private report(path: Path, message: string): void {
    this.problems.push({ path, message });
  }
}
