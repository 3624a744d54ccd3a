// CPU time from Linux's /proc, which other work on the machine changes far less than it does elapsed time.
import { readdirSync, readFileSync } from "node:fs";

/** Milliseconds in a tick of /proc/PID/stat. */
const TICK = 10;

/** A thread or a process may end while it is being read. */
function ifAlive(read, otherwise) {
  try {
    return read();
  } catch (error) {
    if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
    return otherwise;
  }
}

const fieldsOf = (path) => ifAlive(() => readFileSync(`/proc/${path}`, "utf8").split(") ").at(-1).split(" "), []);
const sum = (values) => values.reduce((total, value) => total + (Number(value) || 0), 0);

function ownTime(pid, threads) {
  if (pid === process.pid) return sum(Object.values(process.cpuUsage())) / 1000;
  const alive = sum(threads.map((id) => fieldsOf(`${pid}/task/${id}/schedstat`)[0])) / 1e6;
  // The threads' own times are exact, but only the process's ticks count a thread that has ended.
  return Math.max(alive, TICK * sum(fieldsOf(`${pid}/stat`).slice(11, 13)));
}

/** The milliseconds that a process and all its descendants have used, those that have ended included. */
export function cpuTime(pid = process.pid) {
  const threads = ifAlive(() => readdirSync(`/proc/${pid}/task`), []);
  const children = threads.flatMap((id) => fieldsOf(`${pid}/task/${id}/children`)).filter(Boolean);
  const ended = TICK * sum(fieldsOf(`${pid}/stat`).slice(13, 15));
  return ownTime(pid, threads) + ended + sum(children.map((child) => cpuTime(Number(child))));
}
