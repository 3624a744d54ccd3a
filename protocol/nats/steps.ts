import type { Handover, Request } from "../wire/message.js";
import type { Outcome } from "../wire/step.js";
import type { Packed } from "./bodies.js";
import type { Bus } from "./bus.js";
import { type Notice, notice } from "./notices.js";

/** Characters of steps that one message may carry. Many large steps together would pass the receiver's limit. */
const MAX_STEPS = 2 ** 22;
const FIELDS = ["progress", "inherited"] as const satisfies (keyof Handover)[];

/** Splits steps into as few messages as can carry them. There is always one. */
export function inBatches(outcomes: Outcome[]): Outcome[][] {
  const batches: Outcome[][] = [[]];
  let size = 0;
  for (const outcome of outcomes) {
    const { length } = JSON.stringify(outcome);
    if (size > 0 && size + length > MAX_STEPS) {
      batches.push([]);
      size = 0;
    }
    size += length;
    batches.at(-1)?.push(outcome);
  }
  return batches;
}

/** Packs a request. The steps that do not fit in it are kept beside it, for the worker to fetch. */
export function packRequest({ bodies, id: sender }: Bus, request: Request): Packed {
  if (!request.progress && !request.inherited) return bodies.pack(request);
  const [rest, stepBodies]: [Request, Request["stepBodies"]] = [{ ...request }, []];
  for (const field of FIELDS) {
    const batches = inBatches(request[field] ?? []);
    if (batches.length === 1) continue;
    rest[field] = undefined;
    for (const batch of batches) {
      stepBodies.push({ field, ...bodies.keep(JSON.stringify(notice(sender, "progress", batch))) });
    }
  }
  if (stepBodies.length === 0) return bodies.pack(request);
  return { ...bodies.pack({ ...rest, stepBodies }), attached: stepBodies.map(({ id }) => id) };
}

/** Gives the whole of a request, with all its steps. */
export async function fetchRequest({ reader }: Bus, arrived: Request, isWanted: () => boolean): Promise<Request> {
  const request = await reader.fetchBody(arrived, isWanted);
  for (const { field, ...body } of request.stepBodies ?? []) {
    const standIn = { ...notice(request.sender ?? "", "progress", [], { to: "" }), body } as Notice<"progress">;
    const { payload } = await reader.fetchBody(standIn, isWanted);
    request[field] = [...(request[field] ?? []), ...payload];
  }
  return request;
}
