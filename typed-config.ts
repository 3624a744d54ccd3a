// Types for a config written in TypeScript. They check its keys, names and choices; other values are checked at start-up.
import type { z } from "zod";
import type { McpServer } from "./config/mcp-servers.js";
import type { Config, Settings } from "./config/schema.js";
import type { SubmitOptions, Submitted } from "./orchestrator/cluster/submitted.js";
import type { Conclave } from "./orchestrator/conclave.js";
import type { RunOptions } from "./orchestrator/runs/options.js";
import type { RunStream } from "./orchestrator/runs/stream.js";
import type { Json } from "./protocol/json.js";
import type { Result } from "./protocol/plugin/context.js";
import type { PluginFunction } from "./protocol/plugin/plugin.js";
import type { Schema } from "./protocol/settings/json-schema.js";
import type { Get, InputOf, IsTransparent, OutputOf } from "./typed-agents.js";
import type { BuiltinConfigs, BuiltinName } from "./typed-builtins.js";

type Mode = "router" | "pipeline" | "debate";
/** Any text, with these offered by an editor. Plain `string` would absorb them. */
type Suggested<Choices> = Choices | (string & Record<never, never>);
type Use = PluginFunction | Suggested<BuiltinName>;
type EntryObject = Use | { use?: Use; mode?: Suggested<Mode>; middleware?: readonly EntryObject[] };
/** Only there to give a function that is written in place its types, and an editor the built-ins' names. */
export type ConfigObject = Record<"plugins" | "agents", Record<string, EntryObject>> & {
  store?: EntryObject;
  middleware?: readonly EntryObject[];
};

type Section<C, K extends string> = C extends Record<K, infer Entries extends object> ? Entries : unknown;
type EntriesOf<C> = Section<C, "plugins"> & Section<C, "agents"> & Section<C, "mcpServers">;
/** An entry's name, or one of its tools. `infer` makes errors list the names, and not the whole config. */
type NameIn<C> = keyof EntriesOf<C> extends infer Name extends PropertyKey
  ? KeyText<Name> | `${KeyText<Name>}.${string}`
  : never;
/** The compiler reads a key such as `404` as a number. */
type KeyText<K> = K extends string | number ? `${K}` : never;

/** No value fits this, so the compiler prints the message. Bare text would meet the value's own type as `never`. */
type Fault<Message> = { readonly [checked]: Message };
type NoSuchName<Name extends string> = Fault<`there is no plugin or agent ${Name}`>;
type UnknownKey<K> = `unknown key ${KeyText<K>}`;
type MustBeOneOf<Choices> = Fault<Choices>;

/** The keys that hold names, at any depth of a config, each with the names that it allows. */
type Names<Name, StageId = never> = Record<
  | ("entry" | "agent" | "fallback" | "routes" | "embeddings" | "stages" | "members" | "weights" | "judge")
  | ("model" | "tools" | "name" | "handoffs" | "parser" | "recall" | "merge" | "compact"),
  Name
> & { needs: StageId };

/** Checks a value `V` against `S`, the type of the schema that will read it. `K` is the key that `V` stands under. */
type Check<V, S, N, K = ""> = Json extends S
  ? unknown
  : [NonNullable<S>] extends [Schema]
    ? unknown
    : V extends string
      ? K extends keyof N
        ? Named<V, N[K], K>
        : Chosen<V, Extract<S, string>>
      : V extends readonly unknown[]
        ? { [I in keyof V]: Check<V[I], Item<S>, N, K> }
        : V extends object
          ? Fields<V, Extract<Item<S>, object>, N, K>
          : V;
/** Many settings take one item in place of a list. */
type Item<S> = S extends readonly (infer Each)[] ? Each : S;
type Fields<V, S, N, Under> = [S] extends [never]
  ? unknown
  : {
      [K in keyof V]: IsComputed<K> extends true
        ? unknown
        : string extends keyof S
          ? (Under extends keyof N ? (KeyText<K> extends N[Under] ? unknown : NoSuchName<KeyText<K>>) : unknown) &
              Check<V[K], S[keyof S], N>
          : K extends keyof S
            ? Check<V[K], S[K], N, K>
            : Fault<UnknownKey<K>>;
    };

/** A name or a choice that is worked out at run time is left to the check at start-up. */
type IsComputed<V extends PropertyKey> = Record<never, never> extends Record<V, unknown> ? true : false;
type Named<V extends string, Name, K> =
  IsComputed<V> extends true
    ? V
    : V extends Name
      ? V
      : K extends "needs"
        ? Fault<`there is no stage ${V}`>
        : NoSuchName<V>;
type Chosen<V extends string, Choices> = [Choices] extends [never]
  ? V
  : V extends Choices
    ? V
    : IsComputed<V> extends true
      ? V
      : MustBeOneOf<Choices>;

type IdOf<Stage> = Stage extends { id: infer Id } ? Id : Stage extends { agent: infer Agent } ? Agent : Stage;
/** The built-ins that `mode` and `model` choose. */
type FlatBuiltin = Mode | "agent";
/** In the config of these built-ins, `model` is the provider's name for a model, and not an entry's. */
type Provider = "openai-compatible" | "ai-sdk" | "local-embeddings";
/** The keys of a built-in's config that hold names. */
type NamesFor<Builtin, V, Name> = Builtin extends FlatBuiltin
  ? Names<Name, IdOf<Item<Get<V, "stages">>>>
  : Record<Builtin extends Provider ? "fallback" : "model", Name>;
type BuiltinConfig<Builtin, V, Name> = Builtin extends BuiltinName
  ? Check<V, BuiltinConfigs[Builtin], NamesFor<Builtin, V, Name>>
  : unknown;

/** Checks the keys that the core reads. `Own` gives the check of each other key, and of `config`. */
type Entry<E, Name, Own> = unknown extends E
  ? unknown
  : {
      [K in keyof E]: K extends "middleware"
        ? CheckedMiddleware<E[K], Name>
        : K extends Exclude<keyof Settings, "config">
          ? Check<E[K], Settings[K], unknown>
          : K extends keyof Own
            ? Own[K]
            : IsComputed<K> extends true
              ? unknown
              : Fault<UnknownKey<K>>;
    };
/** With `mode` or `model`, the plugin's config stands in the entry itself. A mode of the user's may take any key. */
type FlatConfig<Builtin, E, Name> = Builtin extends FlatBuiltin
  ? Fields<E, BuiltinConfigs[Builtin], NamesFor<Builtin, E, Name>, "">
  : Record<keyof E, unknown>;

/** Any text may stand in `use` or `mode`, since it may be the name of a package or of a discovered plugin. */
type CheckedEntry<E, Name> = E extends string | null | undefined | ((...args: never[]) => unknown)
  ? E
  : E extends { mode: infer Used }
    ? Entry<E, Name, FlatConfig<Used, E, Name>>
    : [keyof E & CodeKey] extends [never]
      ? E extends { model: unknown; use?: undefined }
        ? Entry<E, Name, FlatConfig<"agent", E, Name>>
        : Entry<E, Name, { config: BuiltinConfig<Get<E, "use">, Get<E, "config">, Name> }>
      : unknown;
/** These mark a plugin or an AI SDK model that is written in place of an entry. */
type CodeKey = "execute" | "setup" | "on" | "doStream";

type CheckedEntries<V, Name> = { [K in keyof V]: CheckedEntry<V[K], Name> };

type Path = `${"." | "/" | "\\"}${string}` | `${string}:${string}`;
/** Text in a list of middleware is an entry, a built-in or a path, and never a package. */
type CheckedLayer<V, Name> = V extends string ? Named<V, Name | BuiltinName | Path, ""> : CheckedEntry<V, Name>;
type CheckedMiddleware<List, Name> = unknown extends List
  ? unknown
  : { [I in keyof List]: CheckedLayer<List[I], Name> };

/** The schema lets other keys through for the core to read, so only its shape lists its own. */
type ServerSettings = z.infer<z.ZodObject<typeof McpServer.shape>> & Pick<Settings, "config">;
type CheckedServer<E, Name> = Entry<E, Name, Fields<E, ServerSettings, unknown, "">>;
type CheckedServers<V, Name> = unknown extends V ? unknown : { [K in keyof V]: CheckedServer<V[K], Name> };

type Checked<C> = {
  [K in keyof C]: K extends "plugins" | "agents"
    ? CheckedEntries<C[K], NameIn<C>>
    : K extends "store"
      ? CheckedEntry<C[K], NameIn<C>>
      : K extends "middleware"
        ? CheckedMiddleware<C[K], NameIn<C>>
        : K extends "mcpServers"
          ? CheckedServers<C[K], NameIn<C>>
          : K extends keyof Config
            ? Check<C[K], Config[K], Names<NameIn<C>>, K>
            : Fault<UnknownKey<K>>;
};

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
type Options<Given extends string, All = RunOptions> = Omit<All, "agent"> & { [_ in Given]?: unknown };
/** A payload that is left out arrives as null. */
type MayOmit<I> = null extends I ? unknown : undefined extends I ? unknown : Fault<"it needs an input">;
type EntryName<C> = C extends { entry: infer N } ? N : "main" extends keyof EntriesOf<C> ? "main" : string;
type OrEntry<C, N> = [N] extends [never] ? EntryName<C> : N;

declare const checked: unique symbol;
export type TypedConfig<C> = C & { readonly [checked]: C };

/**
 * An app whose methods know its agents. It can be passed wherever a `Conclave` is taken.
 * The typed methods come last, since the compiler reports the last overload that fails.
 */
export type TypedConclave<C> = Conclave & {
  /** Only a type: it turns off the untyped methods. */
  readonly typedBy: C;
  run<N extends NameIn<C> = never, Op extends string = never, Given extends keyof RunOptions = never>(
    input: Payload<Input<C, NoInfer<OrEntry<C, N>>>, Op>,
    options?: Options<Given> & { agent?: N },
  ): Promise<Result<Output<C, OrEntry<C, N>, Op, Given>>>;
  stream<N extends NameIn<C> = never, Op extends string = never, Given extends keyof RunOptions = never>(
    input: Payload<Input<C, NoInfer<OrEntry<C, N>>>, Op>,
    options?: Options<Given> & { agent?: N },
  ): RunStream<Output<C, OrEntry<C, N>, Op, Given>>;
  submit<N extends NameIn<C> = never, Op extends string = never, Given extends keyof SubmitOptions = never>(
    input: Payload<Input<C, NoInfer<OrEntry<C, N>>>, Op>,
    options?: Options<Given, SubmitOptions> & { agent?: N },
  ): Promise<Submitted<Output<C, OrEntry<C, N>, Op, Given>>>;
  notify<N extends NameIn<C>>(to: N & NoInfer<MayOmit<Input<C, N>>>): void;
  notify<N extends NameIn<C>>(to: N, payload: Input<C, NoInfer<N>>): void;
  request<N extends NameIn<C>>(to: N & NoInfer<MayOmit<Input<C, N>>>): Promise<Output<C, N, never, never>>;
  request<N extends NameIn<C>, Op extends string = never, Given extends keyof RunOptions = never>(
    to: N,
    payload: Payload<Input<C, NoInfer<N>>, Op>,
    options?: Options<Given>,
  ): Promise<Output<C, N, Op, Given>>;
};

/** Has the compiler check a config's keys and names, and type its app. It changes nothing at run time. */
export function defineConfig<const C extends Partial<ConfigObject> | object>(
  config: C & NoInfer<Checked<C>>,
): TypedConfig<C> {
  return config as C as TypedConfig<C>;
}
