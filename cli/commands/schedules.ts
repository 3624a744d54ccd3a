import type { Command } from "commander";
import type { ScheduleStatus } from "../../index.js";
import { asJson, printLine, table } from "../print.js";
import { type CommonOptions, storeCommand, withApp } from "../shared.js";

export function register(program: Command): void {
  storeCommand(program, "schedules", "show each schedule's last and next firing").action(
    (options: CommonOptions & { json?: boolean }) =>
      withApp(
        options,
        async (app) => {
          const schedules = await app.schedules.list();
          const head = ["NAME", "CRON", "TIME ZONE", "AGENT", "NEXT", "LAST", "RUN", "STATUS"];
          await printLine(options.json ? asJson(schedules) : table(head, schedules.map(rowOf)));
        },
        { lazy: true },
      ),
  );
}

function rowOf({ name, cron, timezone, agent, next, last, skipped }: ScheduleStatus): string[] {
  // Swedish writes a time as 2027-01-04 08:00:00.
  const local = (time: number) => new Date(time).toLocaleString("sv", { timeZone: timezone });
  const status = [last?.status, skipped && `skipped ${local(skipped.at)} (${skipped.reason})`].filter(Boolean);
  const times = [next ? local(next) : "disabled", last ? local(last.at) : "never"];
  return [name, cron, timezone, agent, ...times, last?.runId ?? "", status.join("; ")];
}
