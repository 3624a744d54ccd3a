import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { ScheduleSettings, timetableOf } from "#config/schedules.js";
import { servedWithAuth } from "../server/identities.js";
import { cli, gate, never, project, start, until } from "../support.js";

afterEach(() => vi.useRealTimers());

/** Moves the clock, which then stands still. Timers stay real. */
const setClock = (time: string) => vi.useFakeTimers({ toFake: ["Date"], now: new Date(time) });
const weekly = { cron: "0 8 * * 1", timezone: "Europe/Paris", input: "sales" };

async function serving(dir: string, schedule: object, main: (input: any, ctx: any) => unknown) {
  const app = await start({ schedules: { job: schedule }, agents: { main } }, { dir, defaultStore: undefined });
  app.runs.startWaking();
  await until(async () => (await app.store()).get(["schedules"], "job"));
  return Object.assign(app, { status: async () => (await app.schedules.list())[0]! });
}

test("two orchestrators that share a store fire once", async () => {
  setClock("2031-01-06T06:59:00Z");
  const [dir, fired] = [project(), [] as string[][]];
  const main = (input: string, ctx: any) => fired.push([input, ctx.runId]);
  const [first, second] = [await serving(dir, weekly, main), await serving(dir, weekly, main)];
  expect(await first.status()).toMatchObject({ next: Date.parse("2031-01-06T07:00:00Z"), last: undefined });
  setClock("2031-01-06T07:00:00Z");
  await until(async () => (await second.status()).last?.status === "done");
  await Promise.all([first.close(), second.close()]);
  expect(fired).toEqual([["sales", "job-20310106T070000Z"]]);
});

test.each([
  ["the latest is run once", {}, { last: { runId: "job-20310120T070000Z", status: "done" } }, 1],
  ["none is run with skip", { missed: "skip" }, { skipped: { reason: "missed" } }, 0],
])("of the firings that came while nothing served, %s", async (_, settings, status, runs) => {
  setClock("2031-01-01T00:00:00Z");
  const dir = project();
  await (await serving(dir, { ...weekly, ...settings }, () => 1)).close();
  setClock("2031-01-22T00:00:00Z");
  const app = await serving(dir, { ...weekly, ...settings }, () => 1);
  await until(async () => (await app.status()).skipped ?? (await app.status()).last?.status === "done");
  expect(await app.status()).toMatchObject(status);
  expect((await app.runs.list()).runs).toHaveLength(runs);
});

test("changed times count from the change", async () => {
  setClock("2031-01-01T00:00:00Z");
  const dir = project();
  await (await serving(dir, weekly, () => 1)).close();
  setClock("2031-01-03T12:00:00Z");
  const app = await serving(dir, { cron: "0 9 * * *" }, () => 1);
  await until(async () => JSON.stringify(await (await app.store()).get(["schedules"], "job")).includes("0 9"));
  await app.close();
  expect((await (await start({ store: "sqlite" }, { dir })).runs.list()).runs).toEqual([]);
});

test("a firing is skipped while the last one runs, but not while it is paused", async () => {
  const held = gate();
  const app = await serving(project(), { cron: "* * * * * *" }, async (_, ctx) => {
    await held;
    await ctx.question({ text: "Send it?", to: "staff" });
  });
  await until(async () => (await app.status()).skipped?.reason === "overlap");
  expect((await app.runs.list()).runs).toHaveLength(1);
  held.open();
  await until(async () => (await app.runs.waits()).total > 1);
});

test("a run that a deploy cut off, and that cannot be resumed, does not stop its schedule", async () => {
  const [dir, began, schedule] = [project(), gate(), { cron: "* * * * * *" }];
  const before = await serving(dir, schedule, () => Promise.resolve(began.open()).then(never));
  await began;
  await before.close({ drain: 1 });
  const after = await serving(dir, schedule, () => "new");
  await until(async () => (await after.status()).last?.status === "done");
  expect((await after.runs.list({ status: "queued" })).runs).toContainEqual(expect.objectContaining({ attempts: 1 }));
});

test.each([
  ["30 2 * * *", "2031-03-29T12:00Z", ["03-30T01:00", "03-31T00:30"]],
  ["30 2 * * *", "2031-10-25T12:00Z", ["10-26T00:30", "10-27T01:30"]],
  ["30 2,14 * * *", "2031-10-25T23:00Z", ["10-26T00:30", "10-26T13:30"]],
  ["30 * * * *", "2031-10-26T00:00Z", ["10-26T00:30", "10-26T01:30"]],
])("across a clock change in Paris, %s after %s", async (cron, from, expected) => {
  const timetable = await timetableOf(ScheduleSettings.parse({ cron, timezone: "Europe/Paris" }));
  const first = timetable.after(Date.parse(from))!;
  const second = timetable.after(first)!;
  expect([first, second].map((time) => new Date(time).toISOString().slice(5, 16))).toEqual(expected);
  expect([first, second - 1, second].map(timetable.latestBy)).toEqual([first, first, second]);
});

test.each([
  [{ cron: "0 25 * * *" }, /schedules\.job\.cron.*hour/],
  [{ cron: "every monday" }, /must be a pattern/],
  [{ cron: "2031-01-01T08:00" }, /must be a pattern/],
  [{ cron: "0 0 30 2 *" }, /names no day/],
  [{ ...weekly, timezone: "Paris" }, /not a time zone/],
  [{ ...weekly, agent: "mian" }, /did you mean "main"/i],
])("the schedule %j stops the start", async (job, message) => {
  await expect(start({ schedules: { job }, agents: { main: () => 1 } }, { dir: project() })).rejects.toThrow(message);
});

test("the command shows the next firing by the schedule's clock", async () => {
  const dir = project({ "c.yaml": `schedules: { job: ${JSON.stringify(weekly)} }\nagents: { main: calculator }` });
  const { stdout } = await cli(["schedules", "-c", join(dir, "c.yaml")]);
  expect(stdout).toMatch(/job +0 8 \* \* 1 +Europe\/Paris +main +\d{4}-\d\d-\d\d 08:00:00 +never/);
});

test("the operator lists schedules over HTTP", async () => {
  const { operator } = await servedWithAuth({ store: "memory", schedules: { weekly }, agents: { main: () => 1 } });
  const { body } = await operator.call("/v1/schedules");
  expect(body.schedules).toMatchObject([{ name: "weekly", agent: "main", next: expect.any(Number) }]);
});
