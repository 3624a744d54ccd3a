import { z } from "zod";
import { type Endpoint, endpoint } from "./endpoint.js";
import type { Gateway } from "./gateway.js";
import { named, Status, Time } from "./schemas.js";

const Schedule = z.object({
  name: z.string(),
  cron: z.string(),
  timezone: z.string(),
  agent: z.string(),
  enabled: z.boolean(),
  next: Time.optional(),
  last: z.object({ at: Time.describe("When it was due"), runId: z.string(), status: Status.optional() }).optional(),
  skipped: z
    .object({ at: Time, reason: z.enum(["overlap", "missed"]) })
    .optional()
    .describe("The latest firing that was left out, if it came after `last`"),
});
export type Schedule = z.infer<typeof Schedule>;
const Schedules = named("Schedules", z.object({ schedules: z.array(Schedule) }));

export function scheduleEndpoints({ app }: Gateway): Endpoint[] {
  return [
    endpoint({
      method: "GET",
      url: "/v1/schedules",
      role: "operator",
      name: "listSchedules",
      summary: "List the schedules, each with its last and next firing",
      response: Schedules,
      handle: async () => ({ schedules: await app.schedules.list() }),
    }),
  ];
}
