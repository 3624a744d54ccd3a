// Decides how much of a conversation a model sees, and how much of it is stored.
import type { Utterance } from "../../protocol/plugin/context.js";
import type { ModelMessage } from "../../protocol/plugin/model.js";
import { type Part, textInFile } from "../../protocol/plugin/parts.js";
import { estimateTokens } from "./text.js";

/** About what providers charge for one large image. The length of a file's base64 says little about its tokens. */
const FILE_TOKENS = 1600;

/** Characters of base64. Providers limit the size of a request, Gemini to 20 MB. */
const MAX_FILE_DATA = 12_000_000;

/** Under a default limit a turn counts as this many tokens at least. That bounds the turns, and so the work for each. */
export const LEAST_TURN_TOKENS = 320;

export function toTurns(history: Utterance[]): ModelMessage[][] {
  const turns: ModelMessage[][] = [];
  for (const utterance of history) {
    if (utterance.role === "user" || !turns.length) turns.push([]);
    turns.at(-1)?.push(utterance);
  }
  return turns;
}

export function tokensOf(messages: ModelMessage[]): number {
  if (!messages.some(partsOf)) return estimateTokens(messages);
  const files = messages.flatMap((message) => partsOf(message) ?? []).filter((part) => part.type !== "text");
  const texts = files.map((file) => textInFile(file));
  const inFiles = texts.reduce((sum, text) => sum + (text === undefined ? FILE_TOKENS : estimateTokens(text)), 0);
  return inFiles + estimateTokens(messages.map(withoutFiles));
}

/** How many of the latest turns fit in `room`, given the size of each. */
export function mostThatFit(sizes: number[], room: number): number {
  let left = room;
  const overflow = sizes.findLastIndex((size) => {
    left -= size;
    return left < 0;
  });
  return sizes.length - 1 - overflow;
}

/**
 * How many of the latest turns are left if, each time that a turn overflows `room`, those before it are cut to half of
 * what would fit. The last turn always stays. The first one that is kept then changes rarely, so a provider's prompt
 * cache lasts, even for a client that sends its whole history each time.
 */
export function keptInSteps(sizes: number[], room: number): number {
  let [first, earlier] = [0, 0];
  for (const [i, size] of sizes.entries()) {
    const target = earlier + size > room ? (room - size) / 2 : earlier;
    while (first < i && earlier > target) earlier -= sizes[first++] as number;
    earlier += size;
  }
  return sizes.length - first;
}

/** Leaves only placeholders for the oldest files, once there are too many bytes of them. The latest files stay. */
export function withLatestFiles(turns: ModelMessage[][]): ModelMessage[][] {
  if (!turns.some((turn) => turn.some(partsOf))) return turns;
  const dropped = new Set<ModelMessage>();
  let total = 0;
  for (const message of turns.flat().filter(partsOf).reverse()) {
    const isLatest = total === 0;
    for (const part of partsOf(message) ?? []) total += part.type === "text" ? 0 : (part.data?.length ?? 0);
    if (total > MAX_FILE_DATA && !isLatest) dropped.add(message);
  }
  if (!dropped.size) return turns;
  return turns.map((turn) => turn.map((message) => (dropped.has(message) ? withoutFiles(message) : message)));
}

function partsOf(message: ModelMessage): Part[] | undefined {
  return message.role === "assistant" ? undefined : message.parts;
}

function withoutFiles(message: ModelMessage): ModelMessage {
  return message.role === "assistant" ? message : { ...message, parts: undefined };
}
