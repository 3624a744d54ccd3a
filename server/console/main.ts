import { activity } from "./api.js";
import { approvalsView } from "./approvals.js";
import { byId, type View } from "./dom.js";
import { runView } from "./run.js";
import { refreshRuns } from "./runs.js";
import { teamView } from "./team.js";
import { refreshAgents } from "./try.js";

const POLL = 1000;

const main = document.querySelector("main") as HTMLElement;
let open: { key: string; view: View } | undefined;
let timer: number | undefined;
let isBusy = false;
let isStale = false;

/** The view that the address names, made anew only when it is another one. */
function route(): { name: string; item: string; view: View } {
  const [path, query] = location.hash.split("?");
  const name = path === "#/runs" || path === "#/approvals" ? path.slice(2) : "team";
  const item = new URLSearchParams(query).get("item") ?? "";
  const key = name === "runs" ? `runs ${item}` : name;
  if (open?.key !== key) {
    open = { key, view: name === "runs" ? runView(item) : name === "team" ? teamView() : approvalsView() };
    main.replaceChildren(open.view.element);
    for (const tab of ["team", "approvals"]) byId(`${tab}-link`).ariaCurrent = tab === name ? "page" : null;
  }
  return { name, item, view: open.view };
}

/** One round at a time, so that an old answer never replaces a newer one. */
async function refresh(): Promise<void> {
  const { name, item, view } = route();
  isStale = isBusy;
  if (isBusy) return;
  clearTimeout(timer);
  isBusy = true;
  const outcomes = await Promise.allSettled([
    view.refresh(item),
    refreshRuns(name === "runs" ? item : undefined),
    refreshAgents(),
  ]);
  const fault: Error | undefined = outcomes.find((outcome) => outcome.status === "rejected")?.reason;
  const trouble = fault instanceof TypeError ? "The server cannot be reached." : (fault?.message ?? "");
  if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
  isBusy = false;
  if (isStale || !document.hidden) timer = window.setTimeout(refresh, isStale ? 0 : POLL);
}

/** Up and down move through a list, and / goes to the input. */
function onKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const items = [...(target.closest("[data-arrows]")?.querySelectorAll<HTMLElement>("a, button") ?? [])];
  const step = event.key === "ArrowDown" ? 1 : event.key === "ArrowUp" ? -1 : 0;
  const next = event.key === "/" ? byId("input") : step && items[items.indexOf(target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

addEventListener("hashchange", refresh);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", refresh);
activity.addEventListener("change", refresh);
activity.addEventListener("text", () => open?.view.onText?.());
void refresh();
