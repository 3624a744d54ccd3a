import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";

/** A run's record, or anything else that holds its details. */
type Answered = { result?: { details?: JsonObject } };

/** Where a run's message was sent. With routers inside routers, it is the innermost choice. */
export type Route = {
  /** The agent that answered, or null if none took the message. */
  agent: string | null;
  /** The step that decided, such as `rule`, `classifier` or `fallback`. */
  by: string;
  label: string | null;
  confidence?: number;
};

/** A run's details, and then those that each forwarding agent has passed up from its callee. */
function layersOf({ result }: Answered): JsonObject[] {
  const layers: JsonObject[] = [];
  for (let details: Json | undefined = result?.details; isJsonObject(details); details = details.inner) {
    layers.push(details);
  }
  return layers;
}

export function routeOf(record: Answered): Route | undefined {
  const choice = layersOf(record).findLast(({ agent, by }) => agent !== undefined && typeof by === "string");
  if (!choice) return undefined;
  const { agent, by, label = null, confidence } = choice as Route;
  return { agent, by, label, confidence };
}

/** The sources that the answering agent was shown. */
export function sourcesOf(record: Answered): Json[] | undefined {
  return layersOf(record).findLast(({ sources }) => Array.isArray(sources))?.sources as Json[] | undefined;
}
