import { ConclaveError } from "../../protocol/errors.js";
import type { Placement } from "../../protocol/plugin/placement.js";

/** What the host spends on an operation, beside its arguments. */
const OVERHEAD = 1024;

/** What a plugin has sent and the host still holds. It is the plugin's and not a worker's, so a crash frees none of it. */
export class Backlog {
  private bytes = 0;

  constructor(private readonly placement: Pick<Placement, "name" | "maxMemory" | "workers">) {}

  /** Counts `size` until `work` has ended, or throws if there is no room. One operation alone always fits. */
  track(size: number, work: () => unknown): Promise<unknown> {
    const { name, maxMemory, workers } = this.placement;
    const weight = size + OVERHEAD;
    if (this.bytes > 0 && this.bytes + weight > maxMemory * workers) {
      const waiting = `${Math.round(this.bytes / 2 ** 20)}MB`;
      throw new ConclaveError("OVERLOADED", `"${name}" has sent ${waiting} that has yet to be handled (maxMemory)`);
    }
    const result = work();
    if (!(result instanceof Promise)) return Promise.resolve(result);
    this.bytes += weight;
    return result.finally(() => {
      this.bytes -= weight;
    });
  }
}
