import { ConclaveError, type ErrorCode } from "../errors.js";
import type { Json } from "../json.js";
import { checkSettings, formatProblem, type Problem } from "../settings/problems.js";
import type { Context, CoordinatorTraits, Description } from "./context.js";
import { withFaultLimit } from "./fault-limit.js";
import type { ConfigScope, Plugin } from "./plugin.js";
import { jsonSchemaOf, problemOf, type StandardSchema, UNDESCRIBED } from "./standard-schema.js";
import type { WaitRequest } from "./waits.js";

type Verdict = StandardSchema.Result<unknown>;

/** What the orchestrator must know of a plugin before it is set up. */
export type Traits = Pick<Plugin, "version" | "dependencies" | "defaults"> & {
  spawns?: boolean;
  hasTools?: boolean;
  coordinator?: CoordinatorTraits;
};

export function coordinatorOf(plugin: unknown): CoordinatorTraits | undefined {
  const { coordinator } = Object(plugin) as Plugin;
  return coordinator === true ? {} : coordinator || undefined;
}

/** A plugin lists its tools through a service of this name, so that the list crosses placements like any other. */
export const toolsService = (plugin: string): string => `${plugin}#tools`;
/** The same for its `mask`. */
export const maskService = (plugin: string): string => `${plugin}#mask`;

/** The `ctx` that the orchestrator gives an instance. A worker's host must know when what nobody awaits has been handled. */
export interface HostContext extends Context {
  /** `notify`, with a promise of its end. */
  post(to: string, payload?: unknown): Promise<unknown>;
  /** `emit`, with a promise of the end of its deliveries. */
  publish(event: string, payload?: unknown): Promise<unknown>;
  /** What `question` and `sleep` come to. */
  wait(request: WaitRequest): Promise<Json>;
  /** Its code is about to run again after a crash, and must get the answers that its finished calls had. */
  startOver(): void;
  /** Its next request was sent before it heard of any pause, and so is no reaction to one. */
  noteBranch(): void;
  /** The two halves of `decide`. */
  decided(name: string): Promise<Json | undefined>;
  noteDecision(name: string, value: unknown): Json | Promise<Json>;
}

/** A loaded plugin under one name. The orchestrator sees only this, wherever the code runs. */
export interface Instance {
  readonly traits: Traits;
  /** What is wrong with its config. An instance that has problems is never set up. */
  readonly problems: Problem[];
  /** For `ctx.config` and `ctx.self`, where the code runs in this process. */
  readonly config?: unknown;
  readonly self?: unknown;
  /** After crashes: the time before which it starts no worker. */
  readonly restsUntil?: number;
  describe(): Omit<Description, "name">;
  setup(ctx: Context): Promise<void>;
  /** Settles only when the plugin's code has stopped, even after an abort: a serial queue waits on it. */
  execute(input: Json, ctx: Context): unknown;
  /** Whether a reload should replace it, though its code and config are the same. */
  isStale?(): boolean;
  /** Frees all that loading and `setup` took. Runs whether or not `setup` did. */
  dispose(ctx: Context): Promise<void>;
}

/** Binds a plugin to its config and schemas. It runs beside the plugin's code, so it needs no zod and no Node API. */
export class LocalInstance implements Instance {
  readonly traits: Traits;
  readonly problems: Problem[] = [];
  readonly config: unknown;
  self: unknown;
  private readonly plugin: Plugin<unknown>;
  private isSetUp = false;

  constructor(exported: unknown, config: unknown, scope: ConfigScope) {
    const plugin = (typeof exported === "function" ? { execute: exported } : Object(exported)) as Plugin<unknown>;
    if (!plugin.execute && !plugin.setup && !plugin.on) {
      throw new ConclaveError("PLUGIN_FAILED", "its default export must be a function or definePlugin({ execute })");
    }
    if (/^class\b/.test(String(plugin.execute))) {
      throw new ConclaveError("PLUGIN_FAILED", "its default export is a class; export an instance of it");
    }
    if (/Generator/.test(Object.prototype.toString.call(plugin.execute))) {
      throw new ConclaveError(
        "PLUGIN_FAILED",
        "it is a generator; stream with `await ctx.write(chunk)`, and return the output",
      );
    }
    this.plugin = plugin;
    // No call would ever set up a plugin that only listens or provides.
    const warm = !plugin.execute || plugin.on !== undefined;
    this.traits = {
      version: plugin.version,
      dependencies: plugin.dependencies,
      hasTools: plugin.tools !== undefined,
      coordinator: coordinatorOf(plugin),
      defaults: { warm, ...plugin.defaults },
    };
    this.config = config ?? {};
    if (plugin.config) {
      const schema = typeof plugin.config === "function" ? plugin.config(scope) : plugin.config;
      ({ value: this.config, problems: this.problems } = checkSettings(schema, this.config));
    }
    const { spawns } = plugin;
    // A faulty config is reported by itself, without complaints about grants that may be right.
    this.traits.spawns = typeof spawns === "function" ? this.problems.length > 0 || spawns(this.config) : spawns;
  }

  describe(): Omit<Description, "name"> {
    const { name: kind, description, version, input, output } = this.plugin;
    return {
      kind,
      description,
      version,
      input: input && jsonSchemaOf(input, "input"),
      output: output && jsonSchemaOf(output, "output"),
    };
  }

  async setup(ctx: Context): Promise<void> {
    this.self = await this.plugin.setup?.(ctx as Context<unknown, undefined>);
    this.isSetUp = true;
    if (this.plugin.input && !("jsonSchema" in this.plugin.input["~standard"])) {
      ctx.log.warn(`its input is checked, but cannot be described to a model: ${UNDESCRIBED}`);
    }
    if (this.plugin.tools) {
      ctx.provide(toolsService(ctx.name), (_method: string, _args: Json[], call: Context) => this.plugin.tools?.(call));
    }
    if (this.plugin.mask) {
      ctx.provide(maskService(ctx.name), (_method: string, [value = null]: Json[], call: Context) =>
        this.plugin.mask?.(value, call),
      );
    }
    for (const [event, handler] of Object.entries(this.plugin.on ?? {})) ctx.on(event, handler);
  }

  execute(input: Json, ctx: Context): unknown {
    const { execute, input: schema } = this.plugin;
    if (!execute) throw new ConclaveError("NOT_FOUND", `"${ctx.name}" has no execute function to take a request`);
    const checked = schema ? parse(schema, input, "INVALID_INPUT", ctx) : input;
    return checked instanceof Promise ? checked.then((value) => this.answer(value, ctx)) : this.answer(checked, ctx);
  }

  private answer(input: unknown, ctx: Context): unknown {
    const output = this.plugin.execute?.(input, ctx);
    const schema = this.plugin.output;
    return schema ? Promise.resolve(output).then((value) => parse(schema, value, "INVALID_OUTPUT", ctx)) : output;
  }

  async dispose(ctx: Context): Promise<void> {
    if (!this.isSetUp) return;
    this.isSetUp = false;
    await this.plugin.dispose?.(ctx);
  }
}

/** Gives a promise only if the schema has an asynchronous check. */
function parse(schema: StandardSchema, value: unknown, code: ErrorCode, ctx: Context): unknown {
  const { validate } = schema["~standard"];
  let verdict = withFaultLimit(schema, validate, value);
  // JSON has no undefined, so a caller with nothing to give sends null, and a model sends {}.
  if (code === "INVALID_INPUT" && "issues" in verdict && verdict.issues && isNothing(value)) {
    const retried = validate(undefined);
    if (retried instanceof Promise) retried.catch(() => {});
    else if (!retried.issues) verdict = retried;
  }
  return verdict instanceof Promise ? verdict.then((late) => accept(late, code, ctx)) : accept(verdict, code, ctx);
}

function isNothing(value: unknown): boolean {
  return value === null || JSON.stringify(value) === "{}";
}

function accept(verdict: Verdict, code: ErrorCode, ctx: Context): unknown {
  if (!verdict.issues) return verdict.value;
  const problems = Array.from(verdict.issues).slice(0, 10).map(problemOf).map(formatProblem);
  const side = code === "INVALID_INPUT" ? "input for" : "output from";
  throw new ConclaveError(code, `invalid ${side} "${ctx.name}": ${problems.join("; ")}`);
}
