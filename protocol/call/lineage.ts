import type { Usage } from "../plugin/context.js";
import type { Call } from "./call.js";
import { usageOf } from "./replies.js";

/** The call as its sender made it, outside any middleware. */
export function outerOf(call: Call): Call {
  return call.request.layer?.outer ?? call;
}

/** The first call of this process's part of the run. */
export function rootOf(call: Call): Call {
  return call.parent ? rootOf(call.parent) : call;
}

/** The plugins from the start of the run to this one. */
export function pathOf({ parent, to, request }: Call): string[] {
  const above = parent ? pathOf(parent) : (request.upstream?.path ?? []);
  return request.layer ? above : [...above, to];
}

/** The calls from the start of the run to this one, with when each started. */
export function chainOf({ parent, to, request, clock }: Call): { plugin: string; startedAt: number }[] {
  const { upstream, layer } = request;
  const remote = (plugin: string, i: number) => ({ plugin, startedAt: upstream?.startedAt[i] ?? clock.startedAt });
  const above = parent ? chainOf(parent) : (upstream?.path.map(remote) ?? []);
  return layer ? above : [...above, { plugin: to, startedAt: clock.startedAt }];
}

/** What the whole run has used, as far as this process knows. */
export function runUsageOf(call: Call): Usage {
  const root = rootOf(call);
  const [own, before] = [usageOf(root), root.request.upstream?.usage];
  if (!before) return own;
  const cost = (own.cost ?? 0) + (before.cost ?? 0);
  const inputTokens = own.inputTokens + before.inputTokens;
  return { inputTokens, outputTokens: own.outputTokens + before.outputTokens, ...(cost && { cost }) };
}

/** The serial plugins that cannot go on until this call is answered. */
export function serialCallersOf({ parent, request }: Call): string[] {
  if (request.detached) return [];
  if (!parent) return request.upstream?.holding ?? [];
  return parent.exclusive ? [...serialCallersOf(parent), parent.to] : serialCallersOf(parent);
}

/** Whether nobody waits for this call, or for one of its callers. */
export function isInBackground({ parent, request }: Call): boolean {
  return request.detached === true || (parent !== undefined && isInBackground(parent));
}

/** The first call of a run has nobody to make it again, unless its worker's host does so after a crash. */
export function mayBeRetried({ parent, request, survivesCrashes }: Call): boolean {
  return parent !== undefined || request.upstream !== undefined || survivesCrashes;
}
