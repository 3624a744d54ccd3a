// The type of each built-in's config, read from the schema of the plugin that the catalog loads.
import type { catalog } from "./builtins.js";
import type { HostEntry } from "./plugins/tools/hosts.js";
import type { ConfigScope } from "./protocol/plugin/plugin.js";
import type { Get } from "./typed-agents.js";

type Loaded = { [Name in keyof typeof catalog]: Awaited<ReturnType<(typeof catalog)[Name]>>["default"] };
type Parsed<Schema> = Schema extends (scope: ConfigScope) => infer Made
  ? Parsed<Made>
  : Schema extends { parse(value: unknown): infer Config }
    ? Config
    : never;
/** zod types an object with no keys as a map that holds nothing. */
type WithKeys<Config> = Config extends Record<string, never> ? Record<never, never> : Config;
type Derived = { [Name in keyof Loaded]: WithKeys<Parsed<Get<Loaded[Name], "config">>> };

/**
 * The spread makes the compiler write these types out in this file's declarations. Without it, a user's compiler would
 * read the declarations of every built-in and of the libraries that they use, some of which are optional.
 */
const configs = { ...({} as Derived) };
type Configs = typeof configs;

export type BuiltinName = keyof Configs;
/** Parsing keeps the keys as they are written, but for those of `http`'s hosts. */
export type BuiltinConfigs = Omit<Configs, "http"> & { http: Omit<Configs["http"], "hosts"> & { hosts: HostEntry[] } };
