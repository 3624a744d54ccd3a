import { randomUUID } from "node:crypto";
import { readlink } from "node:fs/promises";
import { hostname } from "node:os";
import { ConclaveError } from "../../protocol/errors.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Remote } from "../dispatch/remote.js";

const OWNERS = ["owners"];
const HEARTBEAT = 2000;
/** Silence after which a process on another machine counts as dead. */
const LEASE = 15_000;
/** How much longer a worker keeps its runs if only its loop is blocked. */
const MAX_BLOCK = 600_000;

type Heartbeat = { machine: string; pid: number; expires: number; node?: string; cancels?: string[] };

export interface OwnersDeps {
  store(): Promise<Store>;
  remote(): Pick<Remote, "id" | "hasPulse"> | undefined;
  /** Told when another process has taken this one for dead, and may now be running its work. */
  onLost(reason: ConclaveError): void;
  /** Told when another process wants one of this one's runs cancelled. */
  onCancel(runId: string): void;
}

/**
 * Tells which processes are alive. A run or a lock names its owner, and each owner keeps one heartbeat in the store,
 * so holding a thousand of them costs no more than holding one.
 */
export class Owners {
  private membership: Promise<string> | undefined;
  private id: string | undefined;
  private timer: NodeJS.Timeout | undefined;
  private beating: Promise<unknown> | undefined;
  /** Brings the next heartbeat forward. Absent while one is being written. */
  private beatNow: (() => void) | undefined;
  private expires = Number.POSITIVE_INFINITY;
  private readonly unreleased: (() => Promise<unknown>)[] = [];
  private machineName: Promise<string> | undefined;

  constructor(private readonly deps: OwnersDeps) {}

  /** This process's name as an owner. */
  join(): Promise<string> {
    this.membership ??= this.enrol().catch((error) => {
      this.membership = undefined;
      throw error;
    });
    return this.membership;
  }

  isSelf(owner: string | undefined): boolean {
    return owner === this.id;
  }

  async isAlive(owner: string): Promise<boolean> {
    if (owner === this.id) return true;
    const store = await this.deps.store();
    const record = await store.get(OWNERS, owner);
    if (!record) return false;
    const { machine, pid, expires, node } = record.value as Heartbeat;
    if (machine !== (await this.machine()) || exists(pid)) {
      if (expires > Date.now()) return true;
      if (node && expires + MAX_BLOCK > Date.now() && (await this.deps.remote()?.hasPulse(node))) return true;
    }
    // Should it be only stalled, its next heartbeat now fails, and it stops its runs.
    await store.delete(OWNERS, owner, { ifRevision: record.revision });
    return (await store.get(OWNERS, owner)) !== null;
  }

  /** Leaves word in an owner's heartbeat. Its next beat then fails, which makes it read the record. */
  async askToCancel(owner: string, runId: string): Promise<void> {
    const store = await this.deps.store();
    const record = await store.get(OWNERS, owner);
    if (!record) return;
    const { cancels = [], ...heartbeat } = record.value as Heartbeat;
    if (cancels.includes(runId)) return;
    await store.put(OWNERS, owner, { ...heartbeat, cancels: [...cancels, runId] }, { ifRevision: record.revision });
  }

  /** If the lease has run out, resolves once it is renewed or `onLost` has been told. Else there is nothing to wait for. */
  confirm(): Promise<unknown> | undefined {
    const hasLapsed = () => this.id !== undefined && this.expires <= Date.now();
    if (!hasLapsed()) return undefined;
    // One that was under way may be from before the stall.
    return Promise.resolve(this.beating).then(() => {
      if (hasLapsed()) this.beatNow?.();
      return this.beating;
    });
  }

  /**
   * For a run, lock or reminder that this process could not give up, as the store failed. No other process may take it
   * while this one lives, so `release` is tried after each heartbeat until it works.
   */
  releaseLater(release: () => Promise<unknown>): void {
    if (this.id !== undefined) this.unreleased.push(release);
  }

  async leave(): Promise<void> {
    const { id } = this;
    this.id = undefined;
    clearTimeout(this.timer);
    await this.beating;
    if (id) await (await this.deps.store()).delete(OWNERS, id);
  }

  private async enrol(): Promise<string> {
    const [store, id] = [await this.deps.store(), randomUUID()];
    const revision = (await store.reach()) === "process" ? null : await this.beat(store, id, 0);
    this.id = id;
    if (revision !== null) this.schedule(store, id, revision);
    return id;
  }

  private async beat(store: Store, id: string, ifRevision: number): Promise<number | null> {
    const [machine, expires] = [await this.machine(), Date.now() + LEASE];
    const heartbeat: Heartbeat = { machine, pid: process.pid, expires, node: this.deps.remote()?.id };
    const revision = await store.put(OWNERS, id, heartbeat, { ifRevision });
    if (revision !== null) this.expires = expires;
    return revision;
  }

  /** Renews a heartbeat that has changed. Gives its revision, or undefined if it is gone. */
  private async catchUp(store: Store, id: string): Promise<number | undefined> {
    const record = await store.get(OWNERS, id);
    if (!record) return undefined;
    for (const runId of (record.value as Heartbeat).cancels ?? []) this.deps.onCancel(runId);
    return (await this.beat(store, id, record.revision)) ?? record.revision;
  }

  private schedule(store: Store, id: string, revision: number): void {
    const renew = async () => {
      // A beat whose answer was lost may still have been written; only a record that is gone means eviction.
      const next = (await this.beat(store, id, revision)) ?? (await this.catchUp(store, id));
      await Promise.all(this.unreleased.splice(0).map((release) => release().catch(() => this.releaseLater(release))));
      if (this.id !== id) return;
      if (next !== undefined) return this.schedule(store, id, next);
      this.id = this.membership = undefined;
      this.deps.onLost(new ConclaveError("CONFLICT", "this process stalled, and another has taken over its runs"));
    };
    this.beatNow = () => {
      clearTimeout(this.timer);
      this.beatNow = undefined;
      this.beating = renew().catch(() => this.id === id && this.schedule(store, id, revision));
    };
    this.timer = setTimeout(this.beatNow, HEARTBEAT).unref();
  }

  /** Two containers may share a host name, but a pid means the same only inside one namespace. */
  private machine(): Promise<string> {
    this.machineName ??= readlink("/proc/self/ns/pid").then((namespace) => `${hostname()} ${namespace}`, hostname);
    return this.machineName;
  }
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}
