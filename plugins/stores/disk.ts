/** Removes cleared records from the disk a little later, so that many clears share the cost. */
export class Erasure {
  private timer?: NodeJS.Timeout;

  constructor(private readonly erase: () => void) {}

  schedule(delay: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      try {
        this.erase();
      } catch {
        // Nobody waits here to be told. A lasting fault also fails the next write.
        this.schedule(delay);
      }
    }, delay).unref();
  }

  /** Says whether one was due. */
  cancel(): boolean {
    const due = this.timer !== undefined;
    clearTimeout(this.timer);
    this.timer = undefined;
    return due;
  }
}
