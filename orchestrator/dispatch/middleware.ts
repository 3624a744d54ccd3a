import { Call, type CallRequest } from "../../protocol/call/call.js";
import type { Json } from "../../protocol/json.js";

type Passed = Pick<CallRequest, "input" | "history" | "sink">;

/** The request for what lies inside `parent`: the next of `rest`, or at last the plugin that `outer` is for. */
export function layerRequest(parent: Call, outer: Call, [next, ...rest]: string[], passed: Passed): CallRequest {
  const { run, from } = outer;
  if (next !== undefined) return { run, parent, from, to: next, layer: { outer, rest }, ...passed };
  return { run, parent, from, to: outer.to, operation: outer.request.operation, layer: { outer }, ...passed };
}

/** The call to the outermost middleware. Its answer is the answer of `outer`. */
export function firstLayer(outer: Call, middleware: string[], input: Json): Call {
  const { history, sink } = outer.request;
  return new Call(layerRequest(outer, outer, middleware, { input, history, sink }), ({ error, output, details }) => {
    outer.setDetails(details);
    if (error) outer.reject(error);
    else outer.resolve(output);
  });
}
