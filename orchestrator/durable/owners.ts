import { randomUUID } from "node:crypto";
import { readlink } from "node:fs/promises";
import { hostname } from "node:os";
import { ConclaveError } from "../../protocol/errors.js";
import type { Store } from "../../protocol/store.js";
import type { Core } from "../core.js";

const OWNERS = ["owners"];
const HEARTBEAT = 2000;
/** Silence after which a process on another machine counts as dead. */
const LEASE = 15_000;

type Heartbeat = { machine: string; pid: number; expires: number };

/**
 * Tells which processes are alive. A run or a lock names its owner, and each owner keeps one heartbeat in the store,
 * so holding a thousand of them costs no more than holding one.
 */
export class Owners {
  private membership: Promise<string> | undefined;
  private id: string | undefined;
  private timer: NodeJS.Timeout | undefined;
  private beating: Promise<unknown> | undefined;
  private machineName: Promise<string> | undefined;

  /** `onLost` is told when another process has taken this one for dead, and may now be running its work. */
  constructor(
    private readonly core: Core,
    private readonly onLost: (reason: ConclaveError) => void,
  ) {}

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
    const store = await this.core.store();
    const record = await store.get(OWNERS, owner);
    if (!record) return false;
    const { machine, pid, expires } = record.value as Heartbeat;
    if (expires > Date.now() && (machine !== (await this.machine()) || exists(pid))) return true;
    // Should it be only stalled, its next heartbeat now fails, and it stops its runs.
    await store.delete(OWNERS, owner, { ifRevision: record.revision });
    return (await store.get(OWNERS, owner)) !== null;
  }

  async leave(): Promise<void> {
    const { id } = this;
    this.id = undefined;
    clearTimeout(this.timer);
    await this.beating;
    if (id) await (await this.core.store()).delete(OWNERS, id);
  }

  private async enrol(): Promise<string> {
    const [store, id] = [await this.core.store(), randomUUID()];
    const revision = (await store.reach()) === "process" ? null : await this.beat(store, id, 0);
    this.id = id;
    if (revision !== null) this.schedule(store, id, revision);
    return id;
  }

  private async beat(store: Store, id: string, ifRevision: number): Promise<number | null> {
    const heartbeat: Heartbeat = { machine: await this.machine(), pid: process.pid, expires: Date.now() + LEASE };
    return store.put(OWNERS, id, heartbeat, { ifRevision });
  }

  private schedule(store: Store, id: string, revision: number): void {
    const renew = async () => {
      // A beat whose answer was lost may still have been written; only a record that is gone means eviction.
      const next = (await this.beat(store, id, revision)) ?? (await store.get(OWNERS, id))?.revision;
      if (this.id !== id) return;
      if (next !== undefined) return this.schedule(store, id, next);
      this.id = this.membership = undefined;
      this.onLost(new ConclaveError("CONFLICT", "this process stalled, and another has taken over its runs"));
    };
    this.timer = setTimeout(() => {
      this.beating = renew().catch(() => this.id === id && this.schedule(store, id, revision));
    }, HEARTBEAT).unref();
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
