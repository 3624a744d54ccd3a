import type { Call, Tracker } from "../../protocol/call/call.js";
import type { Handler } from "../../protocol/call/transport.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { Queue } from "../dispatch/queue.js";
import type { ClusterParts } from "./parts.js";

export type ReplicaQueueParts = Pick<ClusterParts, "registry" | "dispatcher" | "inFlight">;

/**
 * Gives the handler of the calls that other processes make to one plugin. They wait in its queue, and not in
 * the plugin's own behind its middleware, so that nothing of them has run and another replica can still take them.
 */
export function replicaQueue({ dispatcher, registry, inFlight }: ReplicaQueueParts): Handler {
  const whileWaiting: Tracker = {
    watch: (call) => inFlight.add(call),
    review: (_call, error) => error,
    settled: (call) => void inFlight.delete(call),
  };
  const leave = ({ to, error, runningAt }: Call) => {
    // Behind code that will not stop, each waiting call would otherwise be given up only after a wait of its own.
    if (error && !runningAt && registry.slots.get(to)?.queue.isStuck) queue.giveUp();
    queue.leave();
  };
  const queue: Queue = new Queue((call: Call, payload: Json) => {
    // From here on the dispatcher watches the call's deadline.
    inFlight.delete(call);
    call.onSettle(leave);
    dispatcher.send(call, payload);
  }, false);
  return (call, payload) => {
    const slot = registry.slots.get(call.to);
    if (!slot || slot.isRemote) return call.reject(new ConclaveError("UNAVAILABLE", `"${call.to}" has moved`));
    queue.limit = slot.queue.limit;
    queue.capacity = slot.queue.capacity;
    call.clock.limit(slot.timeout);
    queue.enter(call, payload);
    if (call.queue !== queue) return;
    call.track(whileWaiting);
    inFlight.add(call);
  };
}
