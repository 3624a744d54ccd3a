// Types for a config written in TypeScript. They check its keys and names; its values are checked when it is read.
import type { z } from "zod";
import type { DebateConfig } from "./agents/debate/config.js";
import type { AgentConfig, ToolEntry } from "./agents/loop/config.js";
import type { StageConfig } from "./agents/pipeline/config.js";
import type { RouterConfig } from "./agents/router/config.js";
import type { Config, Permissions, Settings } from "./config/schema.js";
import type { Conclave } from "./orchestrator/conclave.js";
import type { RunOptions } from "./orchestrator/runs/options.js";
import type { Json } from "./protocol/json.js";
import type { Result } from "./protocol/plugin/context.js";
import type { PluginFunction } from "./protocol/plugin/plugin.js";
import type { Get, InputOf, IsTransparent, OutputOf } from "./typed-agents.js";

type Use = PluginFunction | string;
/** Only there to give a function that is written in place its types. */
export type ConfigObject = Record<"plugins" | "agents", Record<string, Use | { use?: Use }>>;

type Section<C, K extends string> = C extends Record<K, infer Entries extends object> ? Entries : unknown;
type EntriesOf<C> = Section<C, "plugins"> & Section<C, "agents"> & Section<C, "mcpServers">;
/** An entry's name, one of its tools, or a variable. `infer` makes errors list the names, and not the whole config. */
type NameIn<C> = keyof EntriesOf<C> extends infer Name extends PropertyKey
  ? (Name & string) | `${Name & string}.${string}` | `${string}\${${string}`
  : never;

/** No value fits this, so the compiler prints the message. Bare text would meet the value's own type as `never`. */
type Fault<Message> = { readonly [checked]: Message };
type NoSuchName<Name extends string> = Fault<`there is no plugin or agent ${Name}`>;

/** A name that is worked out at run time is left to the check at start-up. */
type Named<V, Name> = V extends string ? (string extends V ? V : V extends Name ? V : NoSuchName<V>) : V;
type EachNamed<V, Name> = { [I in keyof V]: Named<V[I], Name> };
/** Checks that `V` has only `Keys`, and that those among `Refs` hold names. */
type Only<V, Keys, Name = never, Refs = never> = V extends string
  ? Named<V, Name>
  : {
      [K in keyof V]: K extends Keys
        ? K extends Refs
          ? Named<V[K], Name>
          : unknown
        : Fault<`unknown key ${K & string}`>;
    };
type At<V, K extends string, Check> = K extends keyof V ? { [_ in K]?: Check } : unknown;
type Field<V, K extends string> = V[K & keyof V];
type EachOnly<V, Keys, Name, Refs> = { [I in keyof V]: Only<V[I], Keys, Name, Refs> };

type Entry<E, Name, Own = never, Refs = never> = Only<E, keyof Settings | Own, Name, Refs> &
  At<E, "permissions", Only<Field<E, "permissions">, keyof Permissions>>;

type Routes<R, Name> = {
  [K in keyof R]: K extends Name
    ? Only<R[K], keyof RouterConfig["routes"][string]>
    : string extends K
      ? unknown
      : NoSuchName<K & string>;
};

type Router<E, Name> = Entry<E, Name, keyof RouterConfig, "fallback" | "model" | "embeddings"> &
  At<E, "routes", Routes<Field<E, "routes">, Name>>;
type Pipeline<E, Name> = Entry<E, Name, "stages" | "output"> &
  At<E, "stages", EachOnly<Field<E, "stages">, keyof StageConfig, Name, "agent">>;
type Debate<E, Name> = Entry<E, Name, keyof DebateConfig> & At<E, "members", EachNamed<Field<E, "members">, Name>>;
type ModelAgent<E, Name> = Entry<E, Name, keyof AgentConfig, "model" | "parser" | "recall" | "merge"> &
  At<E, "tools", EachOnly<Field<E, "tools">, keyof ToolEntry, Name, "name">> &
  At<E, "handoffs", EachNamed<Field<E, "handoffs">, Name>>;

type CheckedEntry<E, Name> = E extends string | null | undefined | ((...args: never[]) => unknown)
  ? unknown
  : E extends { mode: infer Mode }
    ? Mode extends "router" | "pipeline" | "debate"
      ? { router: Router<E, Name>; pipeline: Pipeline<E, Name>; debate: Debate<E, Name> }[Mode]
      : unknown
    : [keyof E & CodeKey] extends [never]
      ? E extends { model: unknown }
        ? ModelAgent<E, Name>
        : Entry<E, Name>
      : unknown;
/** These mark a plugin or an AI SDK model that is written in place of an entry. */
type CodeKey = "execute" | "setup" | "on" | "doStream";

type CheckedEntries<V, Name> = { [K in keyof V]: CheckedEntry<V[K], Name> };
type Checked<C> = Only<C, keyof z.input<typeof Config>, NameIn<C>, "entry"> &
  At<C, "plugins", CheckedEntries<Field<C, "plugins">, NameIn<C>>> &
  At<C, "agents", CheckedEntries<Field<C, "agents">, NameIn<C>>>;

/** Middleware around every entry may change what each takes and gives. */
type Inferable<C> = IsTransparent<EntriesOf<C>, Get<C, "middleware">> extends true ? EntriesOf<C> : unknown;
type Input<C, N> = InputOf<Inferable<C>, N>;
/** `Op` notes whether the input is a model agent's `step` or `reset`, which has an output of its own. */
type Payload<I, Op> = unknown extends I ? I | { $op: Op } : I;
/** `Given` is the options that are set. In a conversation, a `human` desk may answer in place of the agent. */
type Output<C, N, Op, Given> = [Op] extends [never]
  ? OutputOf<Inferable<C>, N> | (Given extends "conversation" | "history" ? DeskReply<EntriesOf<C>> : never)
  : Json;
type DeskReply<Entries> = [Extract<Entries[keyof Entries], "human" | { use: "human" }>] extends [never]
  ? never
  : string;
type Options<Given extends string> = Omit<RunOptions, "agent"> & { [_ in Given]?: unknown };
type EntryName<C> = C extends { entry: infer N } ? N : "main" extends keyof EntriesOf<C> ? "main" : string;
type OrEntry<C, N> = [N] extends [never] ? EntryName<C> : N;

declare const checked: unique symbol;
export type TypedConfig<C> = C & { readonly [checked]: C };

/**
 * An app whose `run` and `request` know its agents. It can be passed wherever a `Conclave` is taken.
 * The typed methods come last, since the compiler reports the last overload that fails.
 */
export type TypedConclave<C> = Conclave & {
  /** Only a type: it turns off the untyped `run` and `request`. */
  readonly typedBy: C;
  run<N extends NameIn<C> = never, Op extends string = never, Given extends keyof RunOptions = never>(
    input: Payload<Input<C, NoInfer<OrEntry<C, N>>>, Op>,
    options?: Options<Given> & { agent?: N },
  ): Promise<Result<Output<C, OrEntry<C, N>, Op, Given>>>;
  request<N extends NameIn<C>, Op extends string = never, Given extends keyof RunOptions = never>(
    to: N,
    payload?: Payload<Input<C, NoInfer<N>>, Op>,
    options?: Options<Given>,
  ): Promise<Output<C, N, Op, Given>>;
};

/** Has the compiler check a config's keys and names, and type its app. It changes nothing at run time. */
export function defineConfig<const C extends Partial<ConfigObject> | object>(
  config: C & NoInfer<Checked<C>>,
): TypedConfig<C> {
  return config as C as TypedConfig<C>;
}
