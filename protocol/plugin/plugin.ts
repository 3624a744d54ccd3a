import type { ZodType } from "zod";
import type { Json } from "../json.js";
import type { Context, CoordinatorTraits, Description, EventHandler } from "./context.js";
import type { SpawnOptions } from "./program.js";
import type { StandardSchema } from "./standard-schema.js";

/** Lets a config schema check itself against the rest of the file. See `pluginName` and `existingFile`. */
export interface ConfigScope {
  /** The folder of the config file. */
  readonly dir: string;
  /** Notes that this plugin calls `name`. Returns the problem, if there is no such plugin. */
  reference(name: string): string | undefined;
  /** Like `reference`, for a name that this plugin passes on and does not call, so that it forms no cycle. */
  mention?(name: string): string | undefined;
  /** Says that this plugin may pause for approval, so runs must be recorded. */
  requireRecording(): void;
  /** Says that a change to this file is a change to the plugin. A live file is read at each call, so needs no reload. */
  dependOn?(file: string, options?: { isLive?: boolean }): void;
  /** Says that the plugin starts this program, so a change to the source files that `scripts` load is a change to it. */
  dependOnProgram?(options: SpawnOptions, scripts: string[]): void;
}

/** `I` and `O` are what `execute` takes and returns. `In` and `Out` are what callers send and get, if schemas say. */
export interface Plugin<I = Json, O = unknown, C = unknown, S = unknown, In = unknown, Out = unknown> {
  name?: string;
  version?: string;
  /** Tells a model what the plugin does when it is a tool. */
  description?: string;
  /** Plugins that must be set up first, each with a semver range. */
  dependencies?: Record<string, string>;
  input?: StandardSchema<In, I>;
  output?: StandardSchema<O, Out>;
  config?: ZodType<C> | ((scope: ConfigScope) => ZodType<C>);
  /** Defaults for the settings of the same names in the config file. Times are in milliseconds. */
  defaults?: {
    timeout?: number;
    startTimeout?: number;
    warm?: boolean;
    concurrency?: "serial" | "parallel";
    idempotent?: boolean;
  };
  /** The plugin only calls others, and has no effects of its own. A replay runs it again. */
  coordinator?: boolean | CoordinatorTraits;
  /** The plugin does its work through `ctx.spawn`, so it may be given file, network and `env` grants though inline. */
  spawns?: boolean | ((config: NoInfer<C>) => boolean);
  /** Event handlers. A plugin that has some is set up at start, so that it misses nothing. */
  on?: Record<string, EventHandler<NoInfer<C>, NoInfer<S>>>;
  /** Runs once, before the first call. What it returns becomes `ctx.self`. */
  setup?(ctx: Context<C, undefined>): S | Promise<S>;
  execute?(input: I, ctx: Context<C, S>): O | Promise<O>;
  /** Lists the tools of a plugin that has several. `execute` finds the chosen one in `ctx.tool`. */
  tools?(ctx: Context<C, S>): Description[] | Promise<Description[]>;
  /** For global middleware: gives an input as the record of a run may keep it. Masking twice must change nothing more. */
  mask?(value: Json, ctx: Context<C, S>): Json | Promise<Json>;
  dispose?(ctx: Context<C, S>): unknown;
}

/** The whole of a simple plugin. */
export type PluginFunction<I = Json, O = unknown> = (input: I, ctx: Context) => O;

/** A plugin whatever its types: `never` accepts any input type, and the rest are checked when it is loaded. */
export type AnyPlugin =
  | PluginFunction<never>
  | ({ [K in Exclude<keyof Plugin, "execute">]?: unknown } & { execute?(input: never, ctx: never): unknown });

/** Built-in plugins by the name that `use` takes. Each is imported only when a config uses it. */
export type Catalog = Record<string, () => Promise<{ default: AnyPlugin }>>;

export function definePlugin<I = Json, O = unknown>(plugin: PluginFunction<I, O>): PluginFunction<I, O>;
/** Gives `execute` its types from the schemas. It changes nothing at run time. */
export function definePlugin<I = Json, O = unknown, C = unknown, S = undefined, In = unknown, Out = unknown>(
  plugin: Plugin<I, O, C, S, In, Out>,
): Plugin<I, O, C, S, In, Out>;
export function definePlugin(plugin: AnyPlugin): AnyPlugin {
  return plugin;
}
