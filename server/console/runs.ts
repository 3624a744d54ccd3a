import type { RunSummary } from "#server/schemas.js";
import { activity, get } from "./api.js";
import { byId, draw, h, link } from "./dom.js";
import { badge, duration, joined, moment } from "./parts.js";

const PAGE = 50;

const status = byId<HTMLSelectElement>("status");
/** Where each page starts, from the newest to the one that is shown. */
let starts: number[] = [];

function turnTo(next: number[]): void {
  starts = next;
  byId("runs").scrollTop = 0;
  activity.dispatchEvent(new Event("change"));
}

export async function refreshRuns(selected: string | undefined): Promise<void> {
  const query = new URLSearchParams({ limit: String(PAGE) });
  if (status.value) query.set("status", status.value);
  if (starts.length) query.set("after", String(starts.at(-1)));
  const { runs, next } = await get<{ runs: RunSummary[]; next?: number }>(`runs?${query}`);

  if (query.size === 1) byId("approvals-link").dataset.count = String(runs.filter(isPaused).length);
  const turn = (label: string, to: number[]) => h("button", { "data-key": label, onclick: () => turnTo(to) }, label);
  draw(byId("runs"), [runs, selected, starts], () => [
    starts.length > 0 && turn("Newer", starts.slice(0, -1)),
    runs.map((run) => item(run, run.id === selected)),
    runs.length === 0 && h("p.muted", {}, "No recorded runs."),
    next !== undefined && turn("Older", [...starts, next]),
  ]);
}

function isPaused(run: RunSummary): boolean {
  return run.status === "paused";
}

function item({ id, agent, status, preview, startedAt, endedAt }: RunSummary, isSelected: boolean): HTMLElement {
  const took = endedAt !== undefined && duration(endedAt - startedAt);
  return h(
    "a",
    { href: link("runs", id), "data-key": id, "aria-current": isSelected && "page" },
    h("span.clip", {}, preview),
    badge(status),
    h("small.clip", {}, joined(agent, moment(startedAt), took)),
  );
}

status.addEventListener("change", () => turnTo([]));
