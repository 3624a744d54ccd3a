import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import type { Chunk, Context, NextOptions, RequestOptions } from "../../protocol/plugin/context.js";
import type { HostContext } from "../../protocol/plugin/instance.js";
import { LOG_LEVELS } from "../../protocol/plugin/log.js";

/** Stands in for the parts of a request's options that cannot be sent. */
export interface Callbacks {
  signal(isAborted: boolean): AbortSignal;
  receive(chunk: Chunk): Promise<void>;
  details(details: JsonObject): void;
}

interface Operation {
  args: z.ZodType;
  /** Whether the operation starts a call, which a call that has ended may not do. */
  calls: boolean;
  run(ctx: HostContext, args: never, callbacks: Callbacks): unknown;
}

const text = z.string();
const json = z.unknown();
const object = z.record(text, json);
/** The host's `ctx` checks the fields of options and of usage, as it does for an inline plugin. */
const fields = z.custom<JsonObject>(isJsonObject);

const waiting = z.object({ nth: z.int(), period: z.union([text, z.number()]).optional() });
const waitRequest = z.discriminatedUnion("kind", [
  waiting.extend({ kind: z.literal("question"), text, schema: fields.optional(), to: z.enum(["user", "staff"]) }),
  waiting.required().extend({ kind: z.literal("timer"), step: text }),
]);

/** The host says who logged a line, and when. */
const STAMPS = ["plugin", "run", "level", "time", "msg"];

function revive(sent: JsonObject, callbacks: Callbacks): RequestOptions & NextOptions {
  // The parsed object is this function's own, and changing it costs far less than a copy.
  const revived = sent as RequestOptions & NextOptions;
  if (sent.stream === "receive") revived.stream = callbacks.receive;
  if (sent.details) revived.details = callbacks.details;
  if (sent.signal) revived.signal = callbacks.signal(sent.signal === "aborted");
  return revived;
}

function operation<const T extends [] | [z.ZodType, ...z.ZodType[]]>(
  args: T,
  run: (ctx: HostContext, args: z.infer<z.ZodTuple<T, null>>, callbacks: Callbacks) => unknown,
): Operation {
  return { args: z.tuple(args as [z.ZodType]), run, calls: false };
}

const calling: typeof operation = (args, run) => ({ ...operation(args, run), calls: true });

/**
 * All that a guest can ask of the host. A guest's `ctx` has already checked the plugin's arguments. They are checked
 * again here and in the host's `ctx`, since a plugin could write frames of its own.
 */
const OPERATIONS: Record<string, Operation> = {
  request: calling([text, json, fields], (ctx, [to, input, how], back) => ctx.request(to, input, revive(how, back))),
  ask: calling([text, json, fields], (ctx, [to, input, how], back) => ctx.ask(to, input, revive(how, back))),
  next: calling([json, fields], (ctx, [input, how], back) => ctx.next(input, revive(how, back))),
  notify: calling([text, json], (ctx, [to, input]) => ctx.post(to, input)),
  service: calling([text, text, z.array(json)], (ctx, [name, method, args]) => ctx.service(name)[method]?.(...args)),
  describe: operation([text], (ctx, [name]) => ctx.describe(name)),
  inspect: operation([], (ctx) => ctx.inspect()),
  decided: operation([text], (ctx, [name]) => ctx.decided(name)),
  wait: calling([waitRequest], (ctx, [request]) => ctx.wait(request)),
  noteDecision: operation([text, json], (ctx, [name, value]) => ctx.noteDecision(name, value)),
  write: operation([json], (ctx, [chunk]) => ctx.write(chunk as Chunk)),
  setDetails: operation([object, z.array(text)], (ctx, [details, removed]) =>
    ctx.setDetails({ ...details, ...Object.fromEntries(removed.map((key) => [key, undefined])) }),
  ),
  addUsage: operation([fields], (ctx, [spend]) => ctx.addUsage(spend)),
  emit: operation([text, json], (ctx, [event, payload]) => ctx.publish(event, payload)),
  emitAndWait: operation([text, json], (ctx, [event, payload]) => ctx.emitAndWait(event, payload)),
  announce: calling([text, json], (ctx, [event, payload]) => ctx.announce(event, payload)),
  "state.get": operation([text], (ctx, [key]) => ctx.state.get(key)),
  "state.set": operation([text, json], (ctx, [key, value]) => ctx.state.set(key, value)),
  "state.shared": operation([], (ctx) => ctx.state.shared()),
  log: operation([z.enum(LOG_LEVELS), object, text, z.array(json).max(100)], (ctx, [level, given, message, values]) => {
    const entry = copyJson(given) as JsonObject;
    for (const stamp of STAMPS) delete entry[stamp];
    ctx.log[level](entry, message, ...(copyJson(values) as Json[]));
  }),
};

/** Carries out a guest's operation on the host's context. If the call has ended, `ctx` is the plugin's own. */
export function operate(ctx: Context, hasEnded: boolean, name: string, args: unknown[], callbacks: Callbacks): unknown {
  if (!Object.hasOwn(OPERATIONS, name)) throw new ConclaveError("NOT_FOUND", "a context has no such operation");
  const { args: schema, calls, run } = OPERATIONS[name] as Operation;
  const parsed = schema.safeParse(args);
  if (!parsed.success) throw new ConclaveError("INVALID_INPUT", `ctx.${name}: ${parsed.error.issues[0]?.message}`);
  if (hasEnded && calls)
    throw new ConclaveError("CANCELLED", `"${ctx.name}" used ctx.${name} after its call had ended`);
  return run(ctx as HostContext, parsed.data as never, callbacks);
}
