import { ServiceBroker } from "moleculer";
import { local, startProgram } from "../children.mjs";

export const broker = (nodeID, url) => new ServiceBroker({ nodeID, transporter: url, logger: false, validator: false });

export async function nats({ natsUrl }) {
  const worker = await startProgram(process.execPath, [local("children/moleculer.mjs"), natsUrl], /ready/);
  const front = broker("front", natsUrl);
  await front.start();
  await front.waitForServices("bench");
  return Object.assign((value) => front.call("bench.echo", value), { close: () => front.stop().then(worker.stop) });
}
