import type { Json } from "../../protocol/json.js";

/** The sources that a turn's tools have shown to the model, in the order first shown. */
export type Sourced = { sources?: string[] };

/** Notes a tool's `details.sources`. If its result was cut short, only those named in the part that was kept count. */
export function addSources(turn: Sourced, reported: Json | undefined, shortened: string | undefined): void {
  if (!Array.isArray(reported)) return;
  const shown = reported
    .filter((source) => typeof source === "string")
    .filter((source) => shortened?.includes(JSON.stringify(source)) ?? true);
  if (shown.length > 0) turn.sources = [...new Set([...(turn.sources ?? []), ...shown])];
}
