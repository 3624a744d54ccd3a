import { failure } from "../../../protocol/call/replies.js";
import { ConclaveError } from "../../../protocol/errors.js";
import { backoff } from "../../../protocol/util/backoff.js";
import type { Registry } from "../../lifecycle/registry.js";
import { isOpen } from "../records.js";
import type { Filed } from "./agenda.js";
import type { Announcer } from "./announcer.js";
import type { Continuations, ContinuationsDeps } from "./continuations.js";
import type { WaitLists } from "./lists.js";

/** Milliseconds between looks at the agenda, which other processes write too. */
const POLL = 500;
/** Runs that are woken at a time. The rest stay in the store until there is room. */
const MAX_WAKING = 1000;
/** For a run that could not go on. */
const RETRY = { first: 500, longest: 60_000 };
/** Deaths in a row of the process that had a run, after which the run is taken for their cause. */
const MAX_CRASHES = 5;

type Due = [Filed, ...Filed[]];

export interface WakerDeps extends Omit<ContinuationsDeps, "supervisor"> {
  continuations: Continuations;
  announcer: Announcer;
  lists: Pick<WaitLists, "migrate">;
  registry: Pick<Registry, "pluginOf">;
  isClosed(): boolean;
}

/**
 * Goes on with what the agenda has due. Any number of processes may do so, since ending a wait and claiming a run are
 * each a compare-and-set. A reminder is removed only once its run has acted on it, so a kill loses none.
 */
export class Waker {
  private isStarted = false;
  private timer: NodeJS.Timeout | undefined;
  /** The keys of the reminders that are being attended to. */
  private readonly waking = new Set<string>();
  private runsWaking = 0;
  private postponed = new Map<string, { tries: number; until: number }>();

  constructor(private readonly deps: WakerDeps) {}

  start(): void {
    if (this.isStarted) return;
    this.isStarted = true;
    this.lookIn(0);
    const { tasks, lists, log } = this.deps;
    tasks.track(lists.migrate()).catch((error) => log.warn({ err: error }, "could not list earlier approvals"));
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private lookIn(delay: number): void {
    const { tasks, log, isClosed } = this.deps;
    const look = async () => {
      const next = await tasks.track(this.look()).catch((error) => {
        log.warn({ err: error }, "could not look for runs that are due");
        return Date.now() + 10 * POLL;
      });
      this.lookIn(next - Date.now());
    };
    if (!isClosed()) this.timer = setTimeout(look, Math.max(0, delay));
  }

  /** Starts on all that is due, and gives the time for the next look. */
  private async look(): Promise<number> {
    const { ledger, owners, tasks, isClosed } = this.deps;
    const [living, postponed] = [new Map<string, boolean>(), new Map() as Waker["postponed"]];
    const due = new Map<string | Filed, Due>();
    let next = Date.now() + POLL;
    for await (const reminder of ledger.agenda.upTo(next)) {
      const { key, at, owner } = reminder;
      if (isClosed() || this.runsWaking + due.size >= MAX_WAKING) {
        next = Date.now() + POLL / 10;
        break;
      }
      const delay = this.postponed.get(key);
      if (delay) postponed.set(key, delay);
      const time = Math.max(at, delay?.until ?? 0);
      if (time > Date.now()) next = Math.min(next, Math.max(time, Date.now() + POLL / 10));
      if (time > Date.now() || this.waking.has(key)) continue;
      if (owner && !living.has(owner)) living.set(owner, await owners.isAlive(owner));
      if (owner && living.get(owner)) continue;
      const group = reminder.announcement ? reminder : reminder.runId;
      if (!due.get(group)?.push(reminder)) due.set(group, [reminder]);
    }
    if (!isClosed()) for (const reminders of due.values()) void tasks.track(this.attend(reminders));
    // What another process has dealt with is forgotten.
    for (const [key, { until }] of this.postponed)
      if (!postponed.has(key) && until < Date.now()) this.postponed.delete(key);
    return next;
  }

  /** Attends to one announcement, or to all of one run's other reminders: resuming it for each would be quadratic. */
  private async attend(reminders: Due): Promise<void> {
    const [{ key, runId }] = reminders;
    const tries = this.postponed.get(key)?.tries ?? 0;
    const postpone = (tries: number, delay: number) => {
      for (const { key } of reminders) this.postponed.set(key, { tries, until: Date.now() + delay });
    };
    const { ledger, log, isClosed } = this.deps;
    this.runsWaking++;
    for (const { key } of reminders) this.waking.add(key);
    try {
      if (await this.wake(reminders)) await Promise.all(reminders.map((each) => ledger.agenda.remove(each)));
      else postpone(tries, POLL);
    } catch (error) {
      postpone(tries + 1, backoff(tries, RETRY));
      if (!isClosed()) log.warn({ run: runId }, `a run that is due cannot go on yet: ${(error as Error).message}`);
    } finally {
      this.runsWaking--;
      for (const { key } of reminders) this.waking.delete(key);
    }
  }

  /** Says whether the reminders have served their purpose. */
  private async wake(reminders: Due): Promise<boolean> {
    const [{ runId, announcement }] = reminders;
    const { ledger, recorder, continuations, registry } = this.deps;
    const found = await recorder.find(runId);
    if (announcement) {
      if (found) await this.deps.announcer.repeat(found.record, isOpen(found.record), announcement);
      return true;
    }
    // A process that died between storing a decision and listing it has left the lists behind.
    if (reminders.some(({ wait }) => !wait))
      await Promise.all(
        (await ledger.ofRun(runId)).map((each) => each.decision && each.createdAt && ledger.list(each)),
      );
    if (!found || (found.record.result && found.record.status !== "paused")) return true;
    const { record, revision } = found;
    const waits = await Promise.all(reminders.flatMap(({ wait }) => (wait ? ledger.expireIfDue(wait) : [])));
    if (waits.some(({ decision }) => !decision)) return false;
    // A run that is under way may pause without having seen this, so the reminder stays until it has stopped.
    if (record.status === "running") return false;
    if (!registry.pluginOf(record.agent)) throw new Error(`the config has no "${record.agent}"`);
    if (record.status === "interrupted" && record.crashes + 1 >= MAX_CRASHES) {
      const message = `run ${runId} was set aside: its process died ${MAX_CRASHES} times in a row`;
      this.deps.log.error({ run: runId }, message);
      return recorder.conclude(record, revision, failure(runId, new ConclaveError("PLUGIN_CRASHED", message)));
    }
    const result = await continuations.resume(record, {});
    if (result.ok || !(await continuations.isUnfinished(runId))) return true;
    const { code, message, retryable } = result.error;
    if (code === "PAUSED" || (code === "CONFLICT" && retryable)) return false;
    throw new Error(message);
  }
}
