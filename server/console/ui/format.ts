import type { Usage } from "#protocol/plugin/context.js";
import { contentOf, isMultipart } from "#protocol/plugin/parts.js";
import type { RunSummary } from "../api/types.js";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

export function asText(value: unknown, indent?: number): string {
  return typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");
}

/** A value on one line, for a row of a list. */
export function brief(value: unknown): string {
  if (isMultipart(value)) return brief(contentOf(value).content);
  const fields = value?.constructor === Object && Object.entries(value as object);
  const text = fields ? joined(...fields.map(([key, each]) => `${key}: ${asText(each)}`)) : asText(value);
  return text.length > 240 ? `${text.slice(0, 240)}…` : text;
}

export function joined(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

export const number = (amount: number): string => amount.toLocaleString("en");

export const count = (amount: number, noun: string): string => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const percent = (share: number): string => `${Number((share * 100).toFixed(1))}%`;

/** Prices are in whatever currency the config gives them, so a cost has no sign. */
export const cost = (amount: number): string => (amount >= 1 ? amount.toFixed(2) : `${Number(amount.toPrecision(3))}`);

export function duration(ms: number): string {
  if (ms >= 2 * DAY) return `${Math.round(ms / DAY)} days`;
  if (ms >= 2 * HOUR) return `${Math.round(ms / HOUR)} h`;
  if (ms >= 2 * MINUTE) return `${Math.round(ms / MINUTE)} min`;
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
}

export function ago(time: number): string {
  const ms = Date.now() - time;
  return ms < MINUTE ? "just now" : `${ms < 2 * MINUTE ? "1 min" : duration(ms)} ago`;
}

export function moment(time: number): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { timeStyle: "short", dateStyle: isToday ? undefined : "medium" });
}

export function tokens(usage: Usage | undefined): string | undefined {
  if (!usage || usage.inputTokens + usage.outputTokens === 0) return undefined;
  const used = `${number(usage.inputTokens)} tokens in, ${number(usage.outputTokens)} out`;
  return joined(used, usage.cost !== undefined && `cost ${cost(usage.cost)}`);
}

/** How long a run worked, without the time between its attempts. */
export function workTime({
  startedAt,
  endedAt,
  waited = 0,
  idle = 0,
}: Omit<RunSummary, "preview">): string | undefined {
  return endedAt === undefined ? undefined : duration(Math.max(0, endedAt - startedAt - waited - idle));
}
