import Tinypool from "tinypool";
import { local } from "../children.mjs";

export function sandbox() {
  const workers = { minThreads: 1, maxThreads: 1, concurrentTasksPerWorker: 64 };
  const pool = new Tinypool({ filename: local("children/echo.mjs"), runtime: "child_process", ...workers });
  return Object.assign((value) => pool.run(value), { close: () => pool.destroy() });
}
