import { formatCell } from "../../plugins/report/format.js";
import { cellText } from "../../plugins/scorers/cells.js";
import type { Json } from "../../protocol/json.js";
import { type Difference, type Score, SIGNIFICANT } from "../statistics.js";

/** How much of the long lists is shown: mistakes and confusions, changed rows, and characters of a cell. */
export type ReportLimits = { rows: number; changes: number; characters: number };

export const percent = (share: number): string => formatCell(share, "percent");
export const counted = (count: number, noun: string): string => `${formatCell(count)} ${noun}${count === 1 ? "" : "s"}`;

export function bar(label: string, { accuracy, interval }: Omit<Score, "correct">) {
  return { label, value: accuracy, range: interval };
}

export function verdict(rival: string, { gained, lost, change, interval, p }: Difference): string {
  const finding = p >= SIGNIFICANT ? "Not shown to differ from" : gained > lost ? "Better than" : "Worse than";
  const chance = p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`;
  const [gap, low, high] = [change, ...interval].map((share) => `${share > 0 ? "+" : ""}${(100 * share).toFixed(1)}`);
  const size = `${gap} points, 95% interval ${low} to ${high}`;
  return `${finding} ${rival}: ${counted(gained, "row")} gained and ${formatCell(lost)} lost (${chance}); ${size}.`;
}

export function clip(value: Json, { characters }: ReportLimits): string {
  const text = cellText(value).replace(/\s+/g, " ");
  const kept = [...text.slice(0, 2 * characters + 2)];
  return kept.length > characters ? `${kept.slice(0, characters - 1).join("")}…` : text || "(none)";
}
