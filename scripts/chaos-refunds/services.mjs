// The two services that the help desk calls: a scripted model with outages, and a payment provider's ledger.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export async function startServices(orders) {
  const server = createServer(async (request, response) => {
    // A killed server leaves half a request.
    const body = await json(request).catch(() => undefined);
    if (!body) return void response.destroy();
    await (request.url === "/ledger" ? ledger(orders[body.order], body.key, response) : model(orders, body, response));
  });
  // Closing an idle connection just as it is used again would be a fault that nobody planned.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}` };
}

/** As at a payment provider, a key that has been seen before pays nothing more. */
async function ledger(order, key, response) {
  order.calls++;
  order.payments.add(key);
  await reach(order, "ledger");
  response.end();
}

async function model(orders, { messages, stream }, response) {
  const order = orders[/order (\d+)/.exec(messages.findLast(({ role }) => role === "user").content)[1]];
  const stage = messages.at(-1).role === "tool" ? "after" : "before";
  await reach(order, stage);
  if (order.outages[stage]-- > 0) {
    order.failures = (order.failures ?? 0) + 1;
    return void response.writeHead(503, { "retry-after": "0" }).end('{"error":{"message":"overloaded"}}');
  }
  const call = { name: order.decision === "small" ? "credit" : "refund", arguments: `{"order":${order.id}}` };
  const message =
    stage === "after"
      ? { role: "assistant", content: `We have dealt with order ${order.id}.` }
      : { role: "assistant", tool_calls: [{ index: 0, id: crypto.randomUUID(), type: "function", function: call }] };
  const choice = { index: 0, finish_reason: stage === "after" ? "stop" : "tool_calls" };
  const text = JSON.stringify({ choices: [{ ...choice, [stream ? "delta" : "message"]: message }] });
  response.writeHead(200, { "content-type": stream ? "text/event-stream" : "application/json" });
  response.end(stream ? `data: ${text}\n\ndata: [DONE]\n\n` : text);
}

/** Each step takes a moment, so that kills land inside steps. The planned disconnect comes while its step is under way. */
async function reach(order, stage) {
  const waiter = stage === "before" || order.decision === "small" ? order.customer : order.approver;
  if (order.leavesAt === stage && waiter) {
    order.leavesAt = undefined;
    order.disconnects = 1;
    waiter.abort();
  }
  await sleep(stage === "ledger" ? 100 : 20);
}
