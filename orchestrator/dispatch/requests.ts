import { randomUUID } from "node:crypto";
import { STORE } from "../../config/plan.js";
import { Call, type CallRequest } from "../../protocol/call/call.js";
import { cancelOn } from "../../protocol/call/cancellation.js";
import { writeChunk } from "../../protocol/call/chunks.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { NextOptions, RequestOptions } from "../../protocol/plugin/context.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Version } from "../lifecycle/version.js";
import type { Dispatcher } from "./dispatcher.js";
import { requireCall, requireSpace } from "./grants.js";
import { layerRequest } from "./middleware.js";

type Deliver = (call: Call) => void;

/** What makes a call a notify or a service call, which no option of a plugin's can. */
export type CallKind = Pick<CallRequest, "detached" | "operation">;

const NO_OPTIONS: RequestOptions = {};

export interface RequestsDeps {
  registry: Pick<Registry, "isStaging">;
  dispatcher: Pick<Dispatcher, "address" | "send" | "sendLayer">;
}

/** Turns what a plugin asks through its `ctx` into calls, within the plugin's grants. */
export class Requests {
  constructor(private readonly deps: RequestsDeps) {}

  /** Makes a call below `parent` or, outside a run, the first call of a new run. */
  send(
    sender: Version,
    parent: Call | undefined,
    name: string,
    input: unknown,
    options: RequestOptions = NO_OPTIONS,
    deliver: Deliver,
    kind?: CallKind,
  ): void {
    const { dispatcher, registry } = this.deps;
    const tool = kind?.operation ? undefined : dispatcher.address(name);
    const request: CallRequest = {
      run: parent?.run ?? { id: randomUUID(), isStaging: registry.isStaging(sender), startedBy: sender },
      parent,
      from: sender.entry.name,
      to: tool?.to ?? name,
      input,
      operation: tool?.operation ?? kind?.operation,
      detached: kind?.detached,
      step: options.step,
      approval: options.approval,
      isDecision: options.decision === true,
      takesOver: options.takesOver === true,
      history: options.history,
      sink: sinkOf(options.stream, parent),
    };
    const call = open(sender, request, options, deliver);
    try {
      if (sender.entry.permissions) requireGrants(sender, name, request);
    } catch (error) {
      return void call.reject(error);
    }
    dispatcher.send(call);
  }

  /** Passes a call on from the middleware that has it. Gives false if `own` is no call to middleware. */
  next(sender: Version, own: Call | undefined, input: unknown, options: NextOptions, deliver: Deliver): boolean {
    const layer = own?.request.layer;
    if (!own || !layer?.rest) return false;
    const { stream = true, history = own.request.history } = options;
    const request = layerRequest(own, layer.outer, layer.rest, { input, history, sink: sinkOf(stream, own) });
    this.deps.dispatcher.sendLayer(open(sender, request, options, deliver));
    return true;
  }
}

function sinkOf(stream: RequestOptions["stream"], parent: Call | undefined): CallRequest["sink"] {
  if (stream !== true) return stream || undefined;
  return parent?.request.sink && ((chunk) => writeChunk(parent, chunk));
}

/** Makes the call, which is settled at once if it must not be sent. */
function open(sender: Version, request: CallRequest, { timeout, signal }: NextOptions, deliver: Deliver): Call {
  const call = new Call(request, deliver);
  const { parent, to } = request;
  if (timeout !== undefined) call.clock.limit(timeout);
  if (signal) cancelOn(signal, call);
  if (parent?.settled) {
    const ended = new ConclaveError("CANCELLED", `"${sender.entry.name}" called "${to}" after its own call had ended`);
    if (!parent.error) sender.log.warn({ run: parent.run.id }, ended.message);
    call.abort(parent.aborted ? (parent.error as ConclaveError) : ended);
  }
  return call;
}

function requireGrants(sender: Version, name: string, { to, run, operation, input }: CallRequest): void {
  const isService = operation?.kind === "service";
  requireCall(sender, name, run.id, isService ? operation.name : to);
  if (isService && operation.name === STORE) requireSpace(sender, run, operation.method, input);
}
