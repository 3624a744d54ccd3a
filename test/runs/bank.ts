import { ConclaveError } from "conclave-agents";

export const outage = () => new ConclaveError("UNAVAILABLE", "503");
export const retry = { use: "retry", config: { times: 3, delay: 1 } };
export const pipeline = (...stages: unknown[]) => ({ mode: "pipeline", stages });

/** A desk whose model asks for a refund, of a new amount each time that it is asked, and then fails `outages` times. */
export function bank(outages: number) {
  const paid: any[] = [];
  const requests: any[] = [];
  let amount = 40;
  const plugins = {
    refund: (input: any, ctx: any) => paid.push({ ...input, key: ctx.idempotencyKey }) && "receipt-1",
    model(request: any) {
      requests.push(request);
      if (request.messages.at(-1).role !== "tool") {
        return { toolCalls: [{ id: "1", name: "refund", arguments: JSON.stringify({ amount: amount++ }) }] };
      }
      if (outages-- > 0) throw outage();
      return { text: "Refunded" };
    },
  };
  return { paid, requests, plugins, desk: { model: "model", tools: ["refund"] } };
}
