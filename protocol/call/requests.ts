// The requests that plugins make in a rehearsal, which an evaluation scores.
import type { Json } from "../json.js";
import type { SeenRequest } from "../wire/message.js";
import type { Call } from "./call.js";
import type { Run } from "./run.js";

/** Notes a call as it is sent. The first call of a worker's part of a run has been noted by its sender. */
export function noteCall(call: Call, input: Json): void {
  const { from, to, parent, run } = call;
  const { operation } = call.request;
  if (!parent || (operation && operation.kind !== "tool")) return;
  noteRequest(run, {
    from,
    to,
    tool: operation?.name,
    input,
    get error() {
      return call.error?.toJSON();
    },
  });
}

export function noteRequest(run: Run, request: SeenRequest): void {
  if (!run.isRehearsal) return;
  run.requests ??= [];
  run.requests.push(request);
}
