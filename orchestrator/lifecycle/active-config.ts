import type { Entry, Plan } from "../../config/plan.js";
import type { Limits } from "../../config/schema.js";

/** The config that is in force. A reload changes it, so read from it each time. */
export class ActiveConfig {
  #plan: Plan;
  #records = false;
  #mayPause = false;

  constructor(
    plan: Plan,
    /** The groups that this process hosts. */
    readonly groups: string[],
    /** Nothing is set up until it is used. */
    readonly isLazy: boolean,
  ) {
    this.#plan = plan;
  }

  get plan(): Plan {
    return this.#plan;
  }

  get limits(): Limits {
    return this.#plan.config.limits;
  }

  /** The agent that takes the input when none is named. */
  get entry(): string {
    return this.#plan.config.entry ?? "main";
  }

  /** Whether runs are recorded, unless one says otherwise. */
  get records(): boolean {
    return this.#records;
  }

  /** Whether some plugin may leave a run or a conversation to people. */
  get mayPause(): boolean {
    return this.#mayPause;
  }

  adopt(plan: Plan, mayPause: boolean): void {
    this.#plan = plan;
    this.#mayPause = mayPause;
    this.#records = plan.config.record ?? (!plan.isStoreVolatile || mayPause);
  }

  isRemote({ group }: Entry, plan = this.#plan): boolean {
    return Boolean(plan.config.nats) && group !== undefined && !this.groups.includes(group);
  }
}
