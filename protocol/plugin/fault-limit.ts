import type { core } from "zod";

type Payload = core.ParsePayload;

/** A value that has this many faults is searched no further. */
const MAX_FAULTS = 100;
/** A value with fewer parts than this is checked without the limit, which takes time. */
const FEW_VALUES = 200;
/** The keys under which zod 4 keeps a schema's inner schemas, besides `shape`. */
const INNER = "element keyType valueType catchall innerType in out left right items rest options".split(" ");

const limited = new WeakSet<object>();
/** The value whose parts are being checked. It is unset outside `withFaultLimit`, so a plugin's own parsing is as ever. */
let enclosing: Pick<Payload, "issues"> | undefined;
/** The faults in its parts so far, with those that a union has folded into one. */
let found = 0;

/**
 * Runs a schema's `validate` so that it stops collecting faults. zod would list one for each item of a large array,
 * in hundreds of times the array's memory. Its own `abortEarly` does not stop at a failed check, such as `min`.
 */
export function withFaultLimit<T>(schema: object, validate: (value: unknown) => T, value: unknown): T {
  if (roomAfter(value, FEW_VALUES) > 0) return validate(value);
  limit(schema);
  const [outer, before] = [enclosing, found];
  enclosing = { issues: [] };
  try {
    return validate(value);
  } finally {
    found = before;
    enclosing = outer;
  }
}

/** Takes one from `room` for the value and each of its parts, until none is left. */
function roomAfter(value: unknown, room: number): number {
  return typeof value === "object" && value !== null ? roomAfterParts(value, room - 1) : room - 1;
}

function roomAfterParts(value: object, room: number): number {
  let left = room;
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length && left > 0; i++) left = roomAfter(value[i], left);
    return left;
  }
  for (const key in value) {
    if (left <= 0) break;
    left = roomAfter((value as Record<string, unknown>)[key], left);
  }
  return left;
}

/** Inner schemas are reached at first use, since a recursive schema may make new ones without end. */
function limit(schema: unknown): void {
  const internals = (schema as core.$ZodType | undefined)?._zod;
  if (!internals || limited.has(internals)) return;
  limited.add(internals);
  const { run } = internals;
  let isReached = false;
  internals.run = (payload, ctx) => {
    const outer = enclosing;
    if (!outer) return run.call(internals, payload, ctx);
    // A union has no issues until it has tried every option, so none of those is skipped.
    if (found >= MAX_FAULTS && outer.issues.length > 0) {
      // A fault that aborts keeps refinements from running on the parts that were left unchecked.
      Object.assign(outer.issues[0] as object, { continue: false });
      return payload;
    }
    if (!isReached) innerSchemas(internals).forEach(limit);
    isReached = true;
    let total = found;
    enclosing = payload;
    found = 0;
    try {
      const result = run.call(internals, payload, ctx);
      if (!(result instanceof Promise) && result.issues.length > 0) total += Math.max(found, result.issues.length);
      return result;
    } finally {
      found = total;
      enclosing = outer;
    }
  };
}

function innerSchemas(internals: core.$ZodTypeInternals): unknown[] {
  const def = internals.def as unknown as Record<string, object | undefined>;
  const lazy: unknown = Reflect.get(internals, "innerType");
  return [lazy, ...Object.values(def.shape ?? {}), ...INNER.flatMap((key) => def[key] ?? [])];
}
