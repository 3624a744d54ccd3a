/** Numbers 32-bit hashes in the order that they are added. A Map boxes such keys, and is several times slower. */
export class Index {
  readonly keys: number[] = [];
  /** Pairs of a key and its number plus one, by open addressing. */
  private slots = new Int32Array(64);

  constructor(keys: Iterable<number> = []) {
    for (const key of keys) this.add(key);
  }

  /** The key's number, or -1. */
  find(key: number): number {
    return (this.slots[this.slotOf(key) + 1] as number) - 1;
  }

  add(key: number): number {
    const found = this.find(key);
    if (found >= 0) return found;
    const id = this.keys.push(key) - 1;
    if (4 * this.keys.length <= this.slots.length) this.place(key, id);
    else {
      this.slots = new Int32Array(2 * this.slots.length);
      for (const [id, key] of this.keys.entries()) this.place(key, id);
    }
    return id;
  }

  private place(key: number, id: number): void {
    const slot = this.slotOf(key);
    this.slots[slot] = key;
    this.slots[slot + 1] = id + 1;
  }

  private slotOf(key: number): number {
    const { slots } = this;
    const mask = slots.length - 2;
    let slot = (key >>> 1) & mask;
    while (slots[slot + 1] !== 0 && slots[slot] !== key) slot = (slot + 2) & mask;
    return slot;
  }
}
