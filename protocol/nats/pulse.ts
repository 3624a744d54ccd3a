// A thread with a connection of its own, so that a worker whose loop is busy is not taken for dead.
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import type { NatsConnection } from "@nats-io/transport-node";
import { type ConnectionSettings, openConnection } from "./connection.js";

export type PulseData = { settings: ConnectionSettings; dir: string; subject: string; text: string; every: number };

const { settings, dir, subject, text, every } = workerData as PulseData;
// The worker has connected with these settings, so a failure means that the server has just gone away.
const connect = (): Promise<NatsConnection> =>
  openConnection(settings, dir, "conclave pulse").catch(() => sleep(every).then(connect));
// This avoids a top-level await, at which terminating the thread can abort the whole process on Node 20.
void connect().then((nc) => {
  const pulse = () => nc.publish(subject, text);
  pulse();
  setInterval(pulse, every);
});
