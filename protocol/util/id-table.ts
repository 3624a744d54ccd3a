/**
 * Numbers the items that come and go with each call, from 1. V8 holds on to what has left a long-lived Map until a full
 * collection, so each item is in a cell that is emptied when it leaves.
 */
export class IdTable<T> {
  private readonly cells = new Map<number, { item?: T }>();
  private lastId = 0;

  get size(): number {
    return this.cells.size;
  }

  add(item: T): number {
    this.cells.set(++this.lastId, { item });
    return this.lastId;
  }

  get(id: number): T | undefined {
    return this.cells.get(id)?.item;
  }

  delete(id: number): void {
    const cell = this.cells.get(id);
    if (cell) cell.item = undefined;
    this.cells.delete(id);
  }

  *entries(): Generator<[id: number, item: T]> {
    for (const [id, { item }] of this.cells) yield [id, item as T];
  }

  *values(): Generator<T> {
    for (const { item } of this.cells.values()) yield item as T;
  }

  clear(): void {
    this.cells.clear();
  }
}
