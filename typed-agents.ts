// Infers what each agent of a config takes and gives. Where the config does not settle that, the output is `Json`.
import type { Json, JsonObject } from "./protocol/json.js";
import type { Plugin } from "./protocol/plugin/plugin.js";
import type { StandardSchema } from "./protocol/plugin/standard-schema.js";

/** A setting's type, which is `undefined` if the setting is absent. */
export type Get<V, K extends string> = V extends unknown ? (K extends keyof V ? V[K] : undefined) : never;
type Known<T, Otherwise> = unknown extends T ? Otherwise : T;
type Untyped = { input: unknown; output: Json };

/** A value as it arrives after being copied as JSON. */
type Sent<T> = unknown extends T
  ? Json
  : T extends Json
    ? T
    : T extends void
      ? null
      : T extends { toJSON(): infer Text }
        ? Text
        : T extends readonly unknown[]
          ? { [I in keyof T]: Sent<T[I]> }
          : { [K in keyof T]: Sent<Exclude<T[K], undefined>> | Extract<T[K], undefined> };

/** The input that suits every agent in `Names`. If their inputs conflict, any input compiles. */
export type InputOf<Entries, Names> = Taking<Entries, Names> extends (input: infer I) => void ? OrUnknown<I> : never;
type Taking<Entries, Names> = Names extends unknown ? (input: Narrow<Named<Entries, Names>["input"]>) => void : never;
type Narrow<I> = Json extends I ? unknown : I;
type OrUnknown<I> = [I, I] extends [object, string | number | boolean] ? unknown : I;

/** The output of any agent in `Names`. */
export type OutputOf<Entries, Names> = Widened<Names extends string ? Named<Entries, Names>["output"] : never>;
type Widened<T> = Json extends T ? Json : T;

/** An entry does not see itself, so that a cycle, which is refused at start-up, ends here too. */
type Named<Entries, Name> = Name extends keyof Entries
  ? IsTransparent<Entries, Get<Entries[Name], "middleware">> extends true
    ? Signature<Omit<Entries, Name>, Entries[Name]>
    : Untyped
  : Untyped;

/** Whether a list of middleware leaves inputs and outputs as they are. An entry can take a built-in's name. */
export type IsTransparent<Entries, List> = [List] extends [
  undefined | readonly (Transparent<Entries> | { use: Transparent<Entries> })[],
]
  ? true
  : false;
type Transparent<Entries> = Exclude<"retry" | "rate-limit" | "circuit-breaker" | "cache", keyof Entries>;

type Signature<Entries, E> = E extends (input: infer I, ...rest: never[]) => infer O
  ? { input: I; output: Sent<Awaited<O>> }
  : E extends "human"
    ? { input: unknown; output: string }
    : E extends { use: infer Used }
      ? Signature<Entries, Used>
      : E extends { mode: infer Mode }
        ? Coordinator<Entries, E, Mode>
        : E extends { model: unknown }
          ? { input: unknown; output: ModelOutput<Entries, Get<E, "output">, Get<E, "parser">> }
          : E extends Plugin<infer I, infer O, infer _C, infer _S, infer In, infer Out>
            ? { input: Known<In, I>; output: Sent<Known<Out, Awaited<O>>> }
            : Untyped;

type ModelOutput<Entries, Schema, Parser> = Schema extends undefined
  ? OutputOf<Entries, Parser> | (Parser extends undefined ? string : never)
  : Schema extends StandardSchema<unknown, infer T>
    ? Sent<T>
    : Json;

type Coordinator<Entries, E, Mode> = [Mode, E] extends ["router", { routes: infer Routes }]
  ? Router<Entries, keyof Routes | NonNullable<Get<E, "fallback">>, Get<E, "clarify">>
  : [Mode, E] extends ["pipeline", { stages: infer Stages }]
    ? Pipeline<Entries, Stages, Get<E, "output">>
    : [Mode, E] extends ["debate", { members: readonly (infer Member)[] }]
      ? { input: InputOf<Entries, Member>; output: Answer<OutputOf<Entries, Member>, Get<E, "extract">> }
      : Untyped;

/** With `clarify`, the router may answer with a question of its own. */
type Router<Entries, Desks, Clarify> = {
  input: InputOf<Entries, Desks>;
  output: OutputOf<Entries, Desks> | (Clarify extends undefined | false ? never : string);
};

/** The answer that a debate takes from a reply, by its `extract` setting. Free text may be JSON with any value under `answer`. */
type Answer<Reply, Setting> = Setting extends false
  ? NonNullable<Reply>
  : Json extends Reply
    ? Json
    : Stated<Reply extends unknown ? ("answer" extends keyof Reply ? StatedIn<Reply> : Reply) : never, Setting>;
type StatedIn<Reply> = Get<Reply, "answer"> | (Reply extends { answer: Json | object } ? never : Reply);
type Stated<Value, Setting> = Value extends string
  ? Setting extends string
    ? string
    : string extends Value
      ? Json
      : Value extends `${string}{${string}`
        ? Json
        : string
  : NonNullable<Value>;

type Pipeline<Entries, Stages, Output> = {
  input: PipelineInput<Entries, Stages, Output>;
  output: Output extends undefined
    ? HandedOn<Entries, Stages, Known<PipelineInput<Entries, Stages, Output>, Json>>
    : Json;
};
type AgentOf<Stage> = Stage extends string ? Stage : Get<Stage, "agent"> | Get<Get<Stage, "onError">, "fallback">;
/** The settings by which an item may be skipped, and those by which a stage may be. They are `never` if it cannot. */
type ItemSkips<Stage> = Exclude<Get<Stage, "when">, undefined> | Extract<Get<Stage, "onError">, "skip">;
type Skips<Stage> = ItemSkips<Stage> | Exclude<Get<Stage, "enabled" | "each">, true | undefined>;

/** A pipeline's input goes to its first stage and to those with `needs: []`. A path may read any more of it. */
type PipelineInput<Entries, Stages, Output> = Stages extends readonly [infer First, ...(infer Later)[]]
  ? [ReadsInput<Get<First | Later, "input" | "when" | "each" | "repeat"> | Output>] extends [never]
    ? RootInput<Entries, First | Extract<Later, { needs: readonly [] }>>
    : unknown
  : unknown;
type RootInput<Entries, Roots> = [Skips<Roots> | Get<Roots, "input" | "each">, Get<Roots, "needs">] extends [
  undefined,
  undefined | readonly [],
]
  ? InputOf<Entries, AgentOf<Roots>>
  : unknown;
type ReadsInput<V> = string extends V
  ? true
  : V extends `${string}input${string}`
    ? true
    : V extends object
      ? ReadsInput<V extends readonly (infer Item)[] ? Item : keyof V | V[keyof V]>
      : never;

/** The last stage's output. If that stage may be skipped, also what it received. */
type HandedOn<Entries, Stages, Input, Later = never> = Stages extends readonly [...infer Earlier, infer Last]
  ? [Skips<Last>] extends [never]
    ? Later | Produced<Entries, Last>
    : [Get<Last, "needs">] extends [undefined]
      ? HandedOn<Entries, Earlier, Input, Later | Produced<Entries, Last>>
      : Json
  : Later | (Stages extends readonly [] ? Input : Json);
type Produced<Entries, Stage> = Listed<
  Detailed<OutputOf<Entries, AgentOf<Stage>>, Get<Stage, "details">>,
  Get<Stage, "each">,
  [ItemSkips<Stage>] extends [never] ? never : null
>;
type Detailed<T, Details> = Details extends true ? { output: T; details: JsonObject } : T;
/** `each: true` gives null if the stage receives null in place of a list. */
type Listed<T, Each, SkippedItem> = Each extends undefined
  ? T
  : (T | SkippedItem)[] | (Each extends true ? null : never);
