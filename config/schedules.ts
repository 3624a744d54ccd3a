import { z } from "zod";
import type { Json } from "../protocol/json.js";
import type { Problem } from "../protocol/settings/problems.js";
import { noSuchPlugin } from "./names.js";

export const ScheduleSettings = z.strictObject({
  cron: z.string().describe("Minute, hour, day, month and weekday. With six fields, the first is seconds"),
  timezone: z.string().min(1).default("UTC").describe("Such as Europe/Paris"),
  agent: z.string().optional().describe("By default, the entry"),
  input: (z.unknown() as z.ZodType<Json>).optional(),
  enabled: z.boolean().default(true),
  missed: z.enum(["once", "skip"]).default("once").describe("For firings that came while no process was serving"),
  overlap: z.enum(["skip", "allow"]).default("skip").describe("For a firing that comes while the last one runs"),
});
export type ScheduleSettings = z.infer<typeof ScheduleSettings>;

/** The times at which a schedule fires, in milliseconds since the epoch. */
export interface Timetable {
  after(time: number): number | undefined;
  latestBy(time: number): number | undefined;
}

export async function timetableOf({ cron, timezone }: ScheduleSettings): Promise<Timetable> {
  const { Cron } = await import("croner");
  // Under "no-wildcard", `30 2,14 * * *` fires twice on every day, as `30 2 * * *` fires once, whatever the clocks do.
  const times = new Cron(cron, { timezone, mode: "5-or-6-parts", fixedTimeRule: "no-wildcard" });
  return {
    after: (time) => times.nextRun(new Date(time))?.getTime(),
    latestBy: (time) => times.previousRuns(1, new Date(time - (time % 1000) + 1000))[0]?.getTime(),
  };
}

export async function checkSchedules(
  { schedules, entry = "main" }: { schedules?: Record<string, ScheduleSettings> | null; entry?: string },
  names: Set<string>,
): Promise<Problem[]> {
  const problems: Problem[] = [];
  for (const [name, schedule] of Object.entries(schedules ?? {})) {
    const report = (key: string, message: string) => problems.push({ path: ["schedules", name, key], message });
    const { agent = entry, cron, timezone } = schedule;
    if (!names.has(agent)) report("agent", noSuchPlugin(agent, names));
    if (!isTimeZone(timezone)) report("timezone", `"${timezone}" is not a time zone such as Europe/Paris`);
    // Croner would read text with a colon as one date.
    else if (cron.includes(":")) report("cron", 'must be a pattern such as "0 8 * * 1"');
    else {
      try {
        if ((await timetableOf(schedule)).after(Date.now()) === undefined) report("cron", "names no day that exists");
      } catch (error) {
        report("cron", `must be a pattern such as "0 8 * * 1": ${(error as Error).message.replace(/^\w+: /, "")}`);
      }
    }
  }
  return problems;
}

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}
