/** Work that is no call, such as a run waiting for its turn or a record being written. Closing waits for it. */
export class Tasks {
  private readonly pending = new Set<Promise<unknown>>();

  get all(): Promise<unknown>[] {
    return [...this.pending];
  }

  track<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.pending.delete(work);
    this.pending.add(work);
    work.then(forget, forget);
    return work;
  }
}
