import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { ModelMessage } from "../../protocol/plugin/model.js";
import { conversationSpace, type Space, type Store } from "../../protocol/plugin/store.js";
import type { Turn } from "./turn.js";
import { tokensOf } from "./window.js";

/** A record with blocks has the second format, so that a release that would miss them refuses it. */
const FORMATS = { whole: 1, split: 2 };

/** Once the turns in the record pass this many tokens, they become a block. */
const RECENT_TOKENS = 8000;

/**
 * `pending` is a turn that is being taken step by step. `aside` holds the turns that the agent took as a debate seat, a
 * stage or an item in one run; they are added to `turns` when another run begins.
 */
export type Remembered = {
  turns: ModelMessage[][];
  notes?: string;
  pending?: Turn;
  aside?: { runId: string; turns: ModelMessage[][] };
};

/** Older turns, with the tokens of each. A block is written once, and the record lists the keys of its blocks in order. */
type Block = { turns: ModelMessage[][]; sizes: number[] };
type StoredMemory = Remembered & { v: number; blocks?: string[]; savedBy?: string };

const knownSizes = new WeakMap<ModelMessage[], number>();

/** The tokens of a finished turn, which each step of the current one asks for again. */
export function sizeOf(turn: ModelMessage[]): number {
  const size = knownSizes.get(turn) ?? tokensOf(turn);
  knownSizes.set(turn, size);
  return size;
}

function turnsIn({ turns, sizes }: Block): ModelMessage[][] {
  for (const [i, turn] of turns.entries()) knownSizes.set(turn, sizes[i] as number);
  return turns;
}

/** An agent's memory of a conversation in the store. A turn rewrites one small record, however many came before it. */
export class MemoryRecord {
  private stored: StoredMemory = { v: FORMATS.whole, turns: [] };
  /** The turns of each block that was read, under its first turn. */
  private blocks = new Map<ModelMessage[] | undefined, { key: string; turns: ModelMessage[][] }>();
  private first: ModelMessage[] | undefined;
  private revision = 0;
  private readonly space: Space;
  private readonly key: string;

  /** Each chain of delegating agents has its own record, so a delegated task never appears as the user's words. */
  constructor(
    private readonly ctx: Context,
    private readonly delegators: string[],
  ) {
    this.space = conversationSpace(ctx, ctx.name, "memory");
    this.key = JSON.stringify(delegators);
  }

  /** Whether the record, as it was last read, is this call's own write. A resumed run may find that. */
  get isOwn(): boolean {
    return this.stored.savedBy === this.ctx.idempotencyKey;
  }

  private get store() {
    return this.ctx.service<Store>("store");
  }

  private get blockSpace(): Space {
    return [...this.space, this.key];
  }

  async read(): Promise<Remembered> {
    const found = await this.store.get(this.space, this.key);
    const stored = (found?.value as StoredMemory | undefined) ?? { v: FORMATS.whole, turns: [] };
    if (stored.v !== FORMATS.whole && stored.v !== FORMATS.split) {
      const problem = `the memory of "${this.ctx.name}" has format ${stored.v}, and this version reads ${FORMATS.split}`;
      throw new ConclaveError("PLUGIN_FAILED", `${problem}; upgrade, or reset the conversation`);
    }
    const listed = stored.blocks ? await this.store.list(this.blockSpace) : [];
    const blocks = (stored.blocks ?? []).flatMap((key) => listed.filter((block) => block.key === key));
    const isNews = this.revision !== found?.revision;
    this.revision = found?.revision ?? 0;
    // Another call has dropped old turns between the two reads.
    if (isNews && blocks.length < (stored.blocks?.length ?? 0)) return this.read();
    const older = blocks.map(({ key, value }) => ({ key, turns: turnsIn(value as Block) }));
    const turns = [...older.flatMap((block) => block.turns), ...stored.turns];
    this.stored = stored;
    this.blocks = new Map(older.map((block) => [block.turns[0], block]));
    this.first = turns[0];
    return { turns, notes: stored.notes, pending: stored.pending, aside: stored.aside };
  }

  /** Replaces what was read. If another call has written since, this reads again, and gives what it finds. */
  async write(memory: Remembered): Promise<Remembered | undefined> {
    const { replaying, idempotencyKey: savedBy } = this.ctx;
    const former = this.stored.blocks ?? [];
    const { blocks, turns } = await this.split(memory.turns);
    const value = { ...memory, turns, blocks, v: blocks ? FORMATS.split : FORMATS.whole, savedBy } as Json;
    const put = this.store.put(this.space, this.key, value, { ifRevision: this.revision });
    // A replay stores nothing, and its record may be of a write under other limits.
    const found = (await (replaying ? put.catch(() => 0) : put)) === null ? await this.read() : undefined;
    const current = (found ? this.stored.blocks : blocks) ?? [];
    const unused = [...new Set([...former, ...(blocks ?? [])])].filter((key) => !current.includes(key));
    if (!replaying) await Promise.all(unused.map((key) => this.store.delete(this.blockSpace, key)));
    return found;
  }

  async delete(): Promise<void> {
    if (this.delegators.length === 0) return this.store.clear(this.space);
    await this.store.delete(this.space, this.key);
    if (!this.ctx.replaying) await this.store.clear(this.blockSpace);
  }

  /** Keeps each block whose turns are all still there. The turns before one become a block too. */
  private async split(turns: ModelMessage[][]): Promise<Pick<StoredMemory, "blocks" | "turns">> {
    const blocks: string[] = [];
    let rest: ModelMessage[][] = [];
    const seal = async () => {
      const key = `${this.ctx.idempotencyKey} ${this.revision} ${blocks.length}`;
      const block: Block = { turns: rest, sizes: rest.map(sizeOf) };
      if (!this.ctx.replaying) await this.store.put(this.blockSpace, key, block as Json);
      blocks.push(key);
      rest = [];
    };
    for (let at = 0; at < turns.length; ) {
      const block = this.blocks.get(turns[at]);
      if (block?.turns.every((turn, i) => turn === turns[at + i])) {
        if (rest.length) await seal();
        blocks.push(block.key);
        at += block.turns.length;
      } else rest.push(turns[at++] as ModelMessage[]);
    }
    // A window that slides would rewrite its first block in every turn, so it makes no new ones.
    const isFull = turns[0] === this.first && rest.reduce((sum, turn) => sum + sizeOf(turn), 0) > RECENT_TOKENS;
    if (isFull) await seal();
    return { blocks: blocks.length ? blocks : undefined, turns: rest };
  }
}
