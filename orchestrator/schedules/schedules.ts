import { type ScheduleSettings, timetableOf } from "../../config/schedules.js";
import type { Space, Store } from "../../protocol/plugin/store.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Recorder } from "../runs/recorder.js";
import type { RunStatus } from "../runs/records.js";

export const SCHEDULES: Space = ["schedules"];

/** What the processes that serve a schedule share. Times are in milliseconds since the epoch. */
export type ScheduleRecord = {
  /** The settings that decide its times. */
  timing: string;
  /** Every firing up to this time has been dealt with. */
  handled: number;
  last?: { at: number; runId: string };
  skipped?: { at: number; reason: "overlap" | "missed" };
};

export type ScheduleStatus = Pick<ScheduleSettings, "cron" | "timezone" | "enabled"> & {
  name: string;
  agent: string;
  next?: number;
  /** It has no `status` once its run has been deleted. */
  last?: { at: number; runId: string; status?: RunStatus };
  /** The latest firing that was left out, if it came after `last`. */
  skipped?: ScheduleRecord["skipped"];
};

export interface SchedulesDeps {
  config: ActiveConfig;
  store(): Promise<Store>;
  recorder: Pick<Recorder, "find" | "enqueue">;
}

/** `app.schedules`. */
export class Schedules {
  readonly #deps: SchedulesDeps;

  constructor(deps: SchedulesDeps) {
    this.#deps = deps;
  }

  /** The config's schedules, each with its last and next firing. */
  list(): Promise<ScheduleStatus[]> {
    const schedules = Object.entries(this.#deps.config.plan.config.schedules ?? {});
    return Promise.all(schedules.map(([name, settings]) => this.#statusOf(name, settings)));
  }

  async #statusOf(name: string, settings: ScheduleSettings): Promise<ScheduleStatus> {
    const { config, store, recorder } = this.#deps;
    const { cron, timezone, enabled, agent = config.entry } = settings;
    const { last, skipped } = ((await (await store()).get(SCHEDULES, name))?.value ?? {}) as Partial<ScheduleRecord>;
    return {
      ...{ name, cron, timezone, agent, enabled },
      next: enabled ? (await timetableOf(settings)).after(Date.now()) : undefined,
      last: last && { ...last, status: (await recorder.find(last.runId))?.record.status },
      skipped: skipped && skipped.at > (last?.at ?? 0) ? skipped : undefined,
    };
  }
}
