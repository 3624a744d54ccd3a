import { type ScheduleSettings, timetableOf } from "../../config/schedules.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Logger } from "../log.js";
import type { Attempts } from "../runs/attempts.js";
import type { Tasks } from "../runs/tasks.js";
import type { Continuations } from "../runs/waits/continuations.js";
import { SCHEDULES, type ScheduleRecord, type SchedulesDeps } from "./schedules.js";

/** The most milliseconds between looks at the clock and the config, either of which may change. */
const TICK = 1000;
/** Milliseconds until a schedule is tried again after the store has failed. */
const RETRY = 5000;
/** A firing that is this many milliseconds late has been missed. */
const MISSED_AFTER = 60_000;

export interface TickerDeps extends SchedulesDeps {
  continuations: Pick<Continuations, "guard">;
  attempts: Pick<Attempts, "checkDefinition">;
  registry: Pick<Registry, "pluginOf">;
  tasks: Tasks;
  log: Logger;
  isClosed(): boolean;
}

/**
 * Queues a run for each firing, for any process's waker to take. The run's id is made of the schedule's name and the
 * time, and an id is recorded only once, so any number of processes may do this and be killed at any point.
 */
export class Ticker {
  private isStarted = false;
  private timer: NodeJS.Timeout | undefined;
  /** When each schedule next needs the store. A reload makes new settings, which are then looked at afresh. */
  private readonly dueAt = new WeakMap<ScheduleSettings, number>();

  constructor(private readonly deps: TickerDeps) {}

  start(): void {
    if (this.isStarted) return;
    this.isStarted = true;
    void this.tick();
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private async tick(): Promise<void> {
    const { config, tasks, log, isClosed } = this.deps;
    const schedules = Object.entries(config.plan.config.schedules ?? {});
    const look = async ([name, settings]: [string, ScheduleSettings]) => {
      try {
        if (!isClosed() && (this.dueAt.get(settings) ?? 0) <= Date.now())
          this.dueAt.set(settings, await tasks.track(this.attend(name, settings)));
        return this.dueAt.get(settings) ?? Infinity;
      } catch (error) {
        log.warn({ err: error, schedule: name }, "could not fire a schedule; it will be tried again");
        return Date.now() + RETRY;
      }
    };
    const times = await Promise.all(schedules.map(look));
    const delay = Math.min(TICK, ...times.map((time) => time - Date.now()));
    if (!isClosed()) this.timer = setTimeout(() => this.tick(), Math.max(0, delay));
  }

  /** Deals with the latest firing that is due, and gives the time of the next. */
  private async attend(name: string, settings: ScheduleSettings): Promise<number> {
    const timing = JSON.stringify([settings.cron, settings.timezone, settings.enabled]);
    const [timetable, now] = [await timetableOf(settings), Date.now()];
    const record = await this.update(name, (stored) => {
      // New times count from now. Only the first look resets them, or two configs would keep undoing each other.
      const isCurrent = stored && (stored.timing === timing || this.dueAt.has(settings));
      return isCurrent ? stored : { ...stored, timing, handled: Math.max(now, stored?.handled ?? 0) };
    });
    const first = settings.enabled ? (timetable.after(record.handled) ?? Infinity) : Infinity;
    if (first > now) return first;

    const at = Math.max(first, timetable.latestBy(now) ?? first);
    const outcome = await this.fire(name, settings, at, record);
    await this.update(name, (stored = record) =>
      stored.handled > at ? stored : { ...stored, ...outcome, handled: at },
    );
    return timetable.after(at) ?? Infinity;
  }

  private async fire(name: string, settings: ScheduleSettings, at: number, { last }: ScheduleRecord) {
    const { recorder, continuations, log } = this.deps;
    const { agent, input = "", missed, overlap } = settings;
    const runId = `${name}-${new Date(at).toISOString().replace(/[-:]|\.\d+/g, "")}`;
    const skip = (reason: "missed" | "overlap") => {
      log.warn({ schedule: name, reason }, `the firing of ${new Date(at).toISOString()} is skipped`);
      return { skipped: { at, reason } };
    };
    if (!(await recorder.find(runId))) {
      if (missed === "skip" && Date.now() - at > MISSED_AFTER) return skip("missed");
      if (overlap === "skip" && last && (await this.isUnderWay(last.runId))) return skip("overlap");
      await continuations.guard(runId, () => recorder.enqueue({ id: runId }, input, { agent }));
    }
    return { last: { at, runId } };
  }

  /** A run that needs a person must not stop its schedule: one that is paused, or that a deploy has left stranded. */
  private async isUnderWay(runId: string): Promise<boolean> {
    const { recorder, registry, attempts } = this.deps;
    const record = (await recorder.find(runId))?.record;
    if (!record || record.result) return false;
    if (record.status === "running") return true;
    try {
      await attempts.checkDefinition(record);
      return Boolean(registry.pluginOf(record.agent));
    } catch (error) {
      if (ConclaveError.from(error).code === "CONFLICT") return false;
      throw error;
    }
  }

  private async update(name: string, change: (stored?: ScheduleRecord) => ScheduleRecord): Promise<ScheduleRecord> {
    for (const store = await this.deps.store(); ; ) {
      const stored = await store.get(SCHEDULES, name);
      const record = change(stored?.value as ScheduleRecord | undefined);
      if (record === stored?.value) return record;
      if ((await store.put(SCHEDULES, name, record, { ifRevision: stored?.revision ?? 0 })) !== null) return record;
    }
  }
}
