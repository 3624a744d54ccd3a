// What a router keeps of a conversation, for an agent that takes it over. Most turns never read it, so the record that
// every turn rewrites holds only the latest messages, and the earlier ones are set aside in pages.
import type { Utterance } from "../../protocol/plugin/context.js";
import type { Space, Store } from "../../protocol/plugin/store.js";
import { headOf } from "../loop/text.js";
import { keptInSteps, LEAST_TURN_TOKENS, tokensOf, toTurns, withLatestFiles } from "../loop/window.js";

/** The latest messages, and how many pages have been set aside before them. */
export type Transcript = { history: Utterance[]; pages?: number };

/** About 48 KB of text, or 50 turns. */
const KEPT_TOKENS = 16_000;
const MAX_UTTERANCE = 4000;
/** Characters that make a page. */
const PAGE = 400;
/** A page has at least one turn, so no more than these can be needed. Later ones are written over them. */
const KEPT_PAGES = KEPT_TOKENS / LEAST_TURN_TOKENS;

/** One key is spare, for a page that a run wrote just before it was killed. */
const keyOf = (page: number): string => `page ${page % (KEPT_PAGES + 1)}`;

export async function readTranscript(store: Store, space: Space, transcript: Transcript): Promise<Utterance[]> {
  const { history, pages = 0 } = transcript;
  if (pages === 0) return history;
  const stored = new Map((await store.list(space)).map(({ key, value }) => [key, value as Utterance[]]));
  const count = Math.min(pages, KEPT_PAGES);
  const earlier = Array.from({ length: count }, (_, i) => stored.get(keyOf(pages - count + i)) ?? []);
  return kept([...earlier.flat(), ...history]);
}

/** Gives the transcript with one more turn, after it has stored the page that this fills. */
export async function withTurn(store: Store, space: Space, before: Transcript, turn: Utterance[]): Promise<Transcript> {
  const all = [...before.history, ...turn].map(shortened);
  const history = kept(all);
  const pages = history.length < all.length ? 0 : (before.pages ?? 0);
  const size = history.reduce((sum, { content }) => sum + content.length, 0);
  // Files stay among the latest messages, where the oldest of them are dropped when there are too many.
  if (size < PAGE || history.some(({ parts }) => parts)) return { history, pages };
  await store.put(space, keyOf(pages), history);
  return { history: [], pages: pages + 1 };
}

function kept(history: Utterance[]): Utterance[] {
  const turns = toTurns(history);
  const sizes = turns.map((turn) => Math.max(LEAST_TURN_TOKENS, tokensOf(turn)));
  return withLatestFiles(turns.slice(-keptInSteps(sizes, KEPT_TOKENS))).flat() as Utterance[];
}

function shortened(said: Utterance): Utterance {
  return said.content.length > MAX_UTTERANCE
    ? { ...said, content: `${headOf(said.content, MAX_UTTERANCE - 6)} [cut]` }
    : said;
}
