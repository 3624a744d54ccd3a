import { createConclave } from "../index.js";
import type { RunOptions } from "../orchestrator/runs/options.js";
import type { Json } from "../protocol/json.js";
import type { Chunk, Result } from "../protocol/plugin/context.js";
import type { AnyPlugin, PluginFunction } from "../protocol/plugin/plugin.js";
import type { OutputOf } from "../typed-agents.js";

export interface RunPluginOptions extends Omit<RunOptions, "agent" | "onChunk"> {
  /** The plugin's own config. */
  config?: unknown;
  /** What the plugin may call, by name: functions, plugins or scripted models. */
  callees?: Record<string, PluginFunction | object>;
  /** More settings of the plugin's entry, such as `isolation`. */
  settings?: Record<string, unknown>;
}

/** A test may read `output` and `error` without testing `ok` first. */
export type PluginRun<T = Json> = Result<T> &
  ({ ok: true; error?: undefined } | { ok: false; output?: undefined }) & {
    /** The plugin's calls to its callees, in the order that they began. */
    calls: { to: string; input: Json }[];
    chunks: Chunk[];
  };

const NAME = "plugin";

/** Sets a plugin up, calls it once and closes it. A path is run in the sandbox, as it would be in a config. */
export function runPlugin<P extends AnyPlugin>(
  plugin: P,
  input?: unknown,
  options?: RunPluginOptions,
): Promise<PluginRun<OutputOf<{ plugin: P }, "plugin">>>;
export function runPlugin<T = Json>(
  plugin: AnyPlugin | string,
  input?: unknown,
  options?: RunPluginOptions,
): Promise<PluginRun<T>>;
export async function runPlugin<T>(
  plugin: AnyPlugin | string,
  input?: unknown,
  { config, callees = {}, settings, ...options }: RunPluginOptions = {},
): Promise<PluginRun<T>> {
  // The plugin does not have its usual name here, so the service of that name needs a grant.
  const grants = typeof plugin === "string" && { permissions: { call: Object.keys(callees), provide: ["*"] } };
  const app = await createConclave({
    store: "memory",
    discover: { packages: false },
    plugins: callees,
    agents: { [NAME]: { use: plugin, config, ...grants, ...settings } },
  });
  const calls: PluginRun["calls"] = [];
  const chunks: Chunk[] = [];
  app.observe(({ from, to }, input) => {
    if (from === NAME && Object.hasOwn(callees, to)) calls.push({ to, input });
  });
  try {
    const result = await app.run<T>(input, { ...options, agent: NAME, onChunk: (chunk) => void chunks.push(chunk) });
    return { ...result, calls, chunks };
  } finally {
    await app.close();
  }
}
