import { ConclaveError, isInterruption } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { CompactReply, CompactRequest, ModelMessage } from "../../protocol/plugin/model.js";
import type { Origin } from "./callers.js";
import type { AgentConfig } from "./config.js";
import { MemoryRecord, type Remembered, sizeOf } from "./memory-record.js";
import { estimateTokens } from "./text.js";
import type { Turn } from "./turn.js";
import { keptInSteps, LEAST_TURN_TOKENS, mostThatFit, tokensOf, toTurns, withLatestFiles } from "./window.js";

/** For the earlier turns, when the config sets no limit. It is about 190 KB of text. */
const DEFAULT_TOKENS = 64_000;

/** How many turns beyond the limit are kept while the compaction plugin is failing. */
const MAX_OVERDUE = 100;

/** Messages are compared by their start, since a router cuts the long ones that it passes on. */
const COMPARED_LENGTH = 2000;

/** One agent's short-term memory, for the length of one call. */
export class Memory {
  private saved: Remembered = { turns: [] };
  private hasFailed = false;
  /** How many earlier turns the model may see, and how many it saw last. */
  private limit: number;
  private turnsLastSent = 0;
  private system = "";
  private readonly given: ModelMessage[][] | undefined;
  private readonly record: MemoryRecord;

  constructor(
    private readonly ctx: Context<AgentConfig>,
    private readonly origin: Origin,
  ) {
    const { history } = ctx;
    const { turns = Infinity } = ctx.config.memory;
    // An agent that stores no turns still reads a history that it is given.
    this.limit = history && turns === 0 ? Infinity : turns;
    this.given = history && toTurns(history);
    this.record = new MemoryRecord(ctx, origin.delegators);
  }

  get pending(): Turn | undefined {
    return this.saved.pending;
  }

  async load(): Promise<void> {
    if (this.ctx.conversation) this.adopt(await this.record.read());
  }

  private adopt(saved: Remembered): void {
    const { turns, aside } = saved;
    const isOver = aside && aside.runId !== this.ctx.runId;
    this.saved = isOver ? { ...saved, turns: [...turns, ...aside.turns], aside: undefined } : saved;
  }

  /**
   * Returns the earlier messages that fit beside the system message and the current turn. Turns are dropped whole, so a
   * tool call keeps its result.
   */
  async earlier(system: string, current: ModelMessage[]): Promise<{ messages: ModelMessage[]; notes?: string }> {
    const { given } = this;
    const { compact } = this.ctx.config.memory;
    this.system = system;
    let keep = this.fitting(given ?? this.saved.turns, current);
    if (compact && !given && keep < this.saved.turns.length && !this.hasFailed) {
      await this.compact(compact, keep);
      keep = this.fitting(this.saved.turns, current);
    }
    this.turnsLastSent = keep;
    return { messages: last(given ?? this.saved.turns, keep).flat(), notes: given ? undefined : this.saved.notes };
  }

  /** Halves the number of earlier turns that the model sees. Returns false if it saw none. */
  shrink(): boolean {
    if (this.turnsLastSent === 0) return false;
    this.limit = Math.floor(this.turnsLastSent / 2);
    return true;
  }

  /** Adds a finished turn. */
  async append(messages: ModelMessage[]): Promise<void> {
    if (this.ctx.config.memory.turns === 0 && !this.pending) return;
    await this.write(({ turns, notes, aside }) => {
      const earlier = this.given ? merge(turns, this.toStore(this.given)) : turns;
      if (!this.origin.isOneOfMany) return { turns: this.toStore([...earlier, messages]), notes };
      const own = this.toStore([...(aside?.turns ?? []), messages]);
      return { turns: this.toStore(earlier), notes, aside: { runId: this.ctx.runId, turns: own } };
    });
  }

  /** Stores an unfinished turn for the next step. `undefined` drops the stored one. */
  suspend(pending: Turn | undefined): Promise<void> {
    return this.write((saved) => ({ ...saved, pending }));
  }

  reset(): Promise<void> {
    return this.record.delete();
  }

  /** The tokens that turns may take. `memory.tokens` covers the system message too. */
  private get room(): number {
    const { turns, tokens } = this.ctx.config.memory;
    if (tokens !== undefined) return tokens - estimateTokens([this.system, this.saved.notes]);
    return turns ? Infinity : DEFAULT_TOKENS;
  }

  /** How many of the latest turns the model may see. */
  private fitting(turns: ModelMessage[][], current: ModelMessage[]): number {
    const { tokens, compact } = this.ctx.config.memory;
    const sizes = this.sizesOf(last(turns, this.limit));
    // A compaction plugin chooses the size of its own steps.
    const count = compact && !this.given ? mostThatFit : keptInSteps;
    if (tokens === undefined) return Math.max(Math.min(1, sizes.length), count(sizes, this.room));
    return Math.max(0, count([...sizes, tokensOf(current)], this.room) - 1);
  }

  private sizesOf(turns: ModelMessage[][]): number[] {
    const least = this.ctx.config.memory.tokens === undefined ? LEAST_TURN_TOKENS : 0;
    return turns.map((turn) => Math.max(least, sizeOf(turn)));
  }

  private toStore(turns: ModelMessage[][]): ModelMessage[][] {
    const { turns: limit = Infinity, compact } = this.ctx.config.memory;
    const sizes = this.sizesOf(turns);
    // Turns that overflowed the model's context window are dropped, or they would overflow it again.
    const most = compact
      ? Math.min(limit, mostThatFit(sizes, this.room)) + MAX_OVERDUE
      : Math.min(limit, this.limit + 1, keptInSteps(sizes, this.room));
    return withLatestFiles(last(turns, most));
  }

  private async compact(plugin: string, most: number): Promise<void> {
    const { turns, notes } = this.saved;
    try {
      const request: CompactRequest = { turns, notes, keep: most, model: this.ctx.config.model };
      const reply = await this.ctx.request<CompactReply | null>(plugin, request);
      const { keep = most, notes: updated = notes } = reply ?? {};
      if (typeof reply !== "object" || !Number.isInteger(keep) || typeof (updated ?? "") !== "string") {
        throw new ConclaveError("INVALID_OUTPUT", "it must answer { keep, notes }, a whole number and a text");
      }
      this.saved = { ...this.saved, turns: last(turns, Math.min(keep, most)), notes: updated };
    } catch (thrown) {
      const error = ConclaveError.from(thrown);
      if (isInterruption(error)) throw error;
      this.hasFailed = true;
      this.ctx.log.warn(`"${plugin}" could not compact the memory, and will be asked next turn: ${error.message}`);
    }
  }

  /** The runs of a conversation never overlap, but one run may call an agent several times at once. */
  private async write(change: (saved: Remembered) => Remembered): Promise<void> {
    if (!this.ctx.conversation) return;
    do {
      const newer = await this.record.write(change(this.saved));
      if (!newer) return;
      this.adopt(newer);
    } while (!this.record.isOwn);
  }
}

function last<T>(items: T[], count: number): T[] {
  return items.slice(Math.max(0, items.length - count));
}

/** Merges the stored turns with turns that the caller supplied, such as those before a handoff, without duplicates. */
function merge(stored: ModelMessage[][], given: ModelMessage[][]): ModelMessage[][] {
  const rest = [...stored];
  const merged = given.toReversed().map((turn) => {
    const at = rest.findLastIndex((own) => turn.slice(0, 2).every((message) => holds(own, message)));
    // The stored copy of a turn has the tool calls, and the supplied copy may end in a handoff's note.
    const own = at < 0 ? undefined : rest.splice(at, 1)[0];
    if (!own) return turn;
    const added = turn.filter((message) => !holds(own, message));
    return added.length ? [...own, ...added] : own;
  });
  return [...rest, ...merged.reverse()];
}

function holds(turn: ModelMessage[], { role, content }: ModelMessage): boolean {
  const start = String(content).slice(0, COMPARED_LENGTH);
  return turn.some((own) => own.role === role && String(own.content).slice(0, COMPARED_LENGTH) === start);
}
