// A thread with a connection of its own, so that a worker whose loop is busy is not taken for dead.
import { workerData } from "node:worker_threads";
import { type ConnectionSettings, openConnection } from "./connection.js";

export type PulseData = { settings: ConnectionSettings; dir: string; subject: string; text: string; every: number };

const { settings, dir, subject, text, every } = workerData as PulseData;
const nc = await openConnection(settings, dir, "conclave pulse");
const pulse = () => nc.publish(subject, text);
pulse();
setInterval(pulse, every);
