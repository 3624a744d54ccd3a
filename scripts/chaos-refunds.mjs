// Drives refund conversations through a real `conclave serve` on loopback, under faults, and checks the ledger.
//   node scripts/chaos-refunds.mjs [--seed N] [--conversations N] [--no-kills] [--cli path/to/main.js]
// The seed fixes each conversation's client, faults and decision. How they interleave is up to the machine.
import { hash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { CLIENTS, converse, decideAll } from "./chaos-refunds/clients.mjs";
import { Deployment } from "./chaos-refunds/deployment.mjs";
import { startServices } from "./chaos-refunds/services.mjs";

const { values: options } = parseArgs({
  options: {
    seed: { type: "string", default: "1" },
    conversations: { type: "string", default: "2000" },
    "no-kills": { type: "boolean", default: false },
    cli: { type: "string", default: fileURLToPath(new URL("../dist/cli/main.js", import.meta.url)) },
  },
});
const hasKills = !options["no-kills"];
const AT_ONCE = 100;
/** Deployment faults, spread evenly over the conversations. With kills, every third is one. */
const DISRUPTIONS = 15;
const TIME_LIMIT = 420_000;

const orders = Array.from({ length: Number(options.conversations) }, (_, id) => plan(id));
const services = await startServices(orders);
const deployment = new Deployment(options.cli, services.url);
process.on("exit", () => deployment.remove());
setTimeout(() => {
  console.error(`not finished after ${TIME_LIMIT / 1000} s`);
  process.exit(1);
}, TIME_LIMIT);

const began = Date.now();
await deployment.start();
let disrupted = Promise.resolve();
const roundOf = (id) => Math.floor((id * (DISRUPTIONS + 1)) / orders.length);
const waiting = orders.values();
const customers = Array.from({ length: AT_ONCE }, async () => {
  for (const order of waiting) {
    const round = roundOf(order.id);
    if (round > roundOf(Math.max(0, order.id - 1))) {
      disrupted = disrupted.then(() => (hasKills && round % 3 === 0 ? deployment.kill() : deployment.reload()));
    }
    await converse(deployment, order);
  }
});
await decideAll(
  deployment,
  orders,
  Promise.all(customers).then(() => disrupted),
);
process.exit(report() ? 0 : 1);

function plan(id) {
  const pick = (what, choices) =>
    choices[hash("sha256", `${options.seed} ${id} ${what}`, "buffer").readUInt32BE() % choices.length];
  return {
    id,
    client: pick("client", Object.keys(CLIENTS)),
    stream: pick("stream", [false, true]),
    user: pick("user", [undefined, `customer-${id}`]),
    // A small refund needs no approval, so it is paid while its customer waits.
    decision: pick("decision", ["approve", "approve", "reject", "small"]),
    // How many of the model's requests fail, before the refund and after it. The model plugin tries three times, and
    // the agent's `retry` twice.
    outages: { before: pick("before", [0, 0, 0, 0, 0, 0, 3, 6]), after: pick("after", [0, 0, 0, 0, 3, 6]) },
    // Where the run is when its customer, or its approver, disconnects.
    leavesAt: pick("leaves", [undefined, undefined, undefined, "before", "ledger", "after"]),
    payments: new Set(),
    calls: 0,
    approvals: 0,
  };
}

function report() {
  const count = (test) => orders.filter(test).length;
  const sum = (name) => orders.reduce((total, order) => total + (order[name] ?? 0), 0);
  const faults = {
    "refunds paid more than once": ({ payments }) => payments.size > 1,
    "approved refunds not paid": ({ decision, payments }) => decision !== "reject" && payments.size === 0,
    "rejected refunds paid": ({ decision, payments }) => decision === "reject" && payments.size > 0,
    "requests without exactly one approval": ({ decision, approvals }) => decision !== "small" && approvals !== 1,
    "customers shown another's reply": ({ id, reply }) => /order \d/.test(reply) && !reply.includes(`order ${id}.`),
    ...(hasKills ? {} : { "refunds that reached the ledger twice": ({ calls }) => calls > 1 }),
  };
  console.log(
    `seed ${options.seed}: ${orders.length} conversations in ${Math.round((Date.now() - began) / 1000)} s, with`,
    `${sum("failures")} model failures, ${sum("disconnects")} disconnects, ${deployment.reloads} reloads and`,
    `${deployment.kills} kills; ${count(({ payments }) => payments.size)} refunds paid in ${sum("calls")} ledger calls`,
  );
  for (const [fault, test] of Object.entries(faults)) console.log(`${String(count(test)).padStart(6)} ${fault}`);
  const wrong = orders.filter((order) => Object.values(faults).some((test) => test(order)));
  for (const order of wrong.slice(0, 3)) console.log(JSON.stringify({ ...order, payments: [...order.payments] }));
  return wrong.length === 0;
}
