// A schedule that fires every second while the servers are killed, and the check that no firing ran twice.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const schedules = { tick: { cron: "* * * * * *", agent: "tick", overlap: "allow" } };

// The pause widens the moment in which a kill finds a firing under way.
export const TICK = `import { appendFileSync } from "node:fs";
export default async (_, ctx) => {
  const { runId, idempotencyKey: key } = ctx;
  appendFileSync(ctx.dir + "/ticks.log", JSON.stringify({ runId, key, pid: process.pid, at: Date.now() }) + "\\n");
  await new Promise((resolve) => setTimeout(resolve, 400));
};`;

/** Prints what went wrong, and says whether all is well. `killedAt` has the time of each kill by process id. */
export async function reportFirings(dir, server, killedAt, settle) {
  const read = () => readFileSync(join(dir, "ticks.log"), "utf8").split("\n").slice(0, -1).map(JSON.parse);
  const { last } = (await server.call("/v1/schedules")).body.schedules[0];
  const runIds = [...new Set([...read().map(({ runId }) => runId), last?.runId ?? "none"])];
  const deadline = Date.now() + settle;
  const isDone = async (id) => (await server.call(`/v1/runs/${id}`)).body?.status === "done";
  let unfinished = 0;
  for (const id of runIds) {
    while (!(await isDone(id)) && Date.now() < deadline) await sleep(200);
    if (!(await isDone(id))) unfinished++;
  }

  const starts = read();
  const firings = runIds.map((id) => starts.filter(({ runId }) => runId === id));
  // A firing may start again only to go on, under its key, after the process that had it was killed.
  const isResume = (earlier, later) => killedAt.get(earlier.pid) <= later.at && earlier.key === later.key;
  const twice = firings.filter((all) => all.slice(1).some((start, i) => !isResume(all[i], start)));
  const resumed = firings.filter((all) => all.length > 1).length - twice.length;
  console.log(`${String(twice.length).padStart(6)} of ${firings.length} firings ran twice (${resumed} were resumed)`);
  console.log(`${String(unfinished).padStart(6)} firings did not finish`);
  for (const all of twice.slice(0, 3)) console.log(JSON.stringify(all));
  return twice.length === 0 && unfinished === 0;
}
