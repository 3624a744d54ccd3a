import workerpool from "workerpool";
import { local } from "../children.mjs";

export function sandbox() {
  // A worker takes one call at a time, so it gets one for each core.
  const pool = workerpool.pool(local("children/workerpool.mjs"), {
    workerType: "process",
    maxWorkers: workerpool.cpus,
  });
  return Object.assign((value) => pool.exec("echo", [value]), { close: () => pool.terminate() });
}
