import type { TraceNode } from "#orchestrator/runs/trace.js";
import type { Run } from "#server/schemas.js";
import { cancel, follow, get, runPath, streaming } from "./api.js";
import { approvalCard } from "./approvals.js";
import { stepDetails } from "./details.js";
import { draw, h, type View } from "./dom.js";
import { actions, badge, duration, joined, moment, tokens } from "./parts.js";
import { flatten, type Row, waterfall } from "./waterfall.js";

const CANCELLABLE = ["queued", "running", "paused", "interrupted"];
const RESUMABLE = ["interrupted", "failed", "cancelled"];

export function runView(id: string): View {
  const head = h("div");
  const pending = h("div.stack");
  const live = h("pre.prose.card", { "aria-label": "The answer so far" });
  const calls = h("section.card.waterfall", { "aria-label": "Calls", "data-arrows": "" });
  const step = h("section.card.stack", { "aria-label": "Selected call" });
  let rows: Row[] = [];
  let selected = "";
  let tracedAt = "";

  const select = (key: string) => {
    selected = key;
    const row = rows.find((each) => each.key === key);
    draw(calls, [tracedAt, rows.length, rows.filter(isFinished).length], () => waterfall(rows, select));
    for (const each of calls.querySelectorAll("button")) each.ariaPressed = String(each.dataset.key === key);
    if (row) draw(step, [tracedAt, key, row.node.duration], () => stepDetails(row.node));
  };
  const onText = () => live.replaceChildren(streaming.get(id) ?? "");

  return {
    element: h("div.stack", {}, head, pending, live, calls, step),
    onText,
    async refresh() {
      // One that this page has just started may not be recorded yet.
      const isOurs = streaming.has(id);
      const run = await get<Run>(runPath(id)).catch((error) => (isOurs ? undefined : Promise.reject(error)));
      onText();
      if (!run) return;
      const stage = `${run.status} ${run.attempts}`;
      if (run.status === "running" || stage !== tracedAt) rows = flatten(await get<TraceNode>(runPath(id, "trace")));
      tracedAt = stage;
      draw(head, [stage, run.approvals.length], () => heading(run));
      draw(pending, run.approvals, () => run.approvals.map((approval) => approvalCard(approval, false)));
      select(selected);
    },
  };
}

function isFinished({ node }: Row): boolean {
  return node.duration !== undefined;
}

function heading(run: Run): HTMLElement[] {
  const { id, agent, status, startedAt, endedAt, result, attempts, conversation, user } = run;
  const tasks: Record<string, () => Promise<void>> = {};
  if (CANCELLABLE.includes(status)) tasks.Cancel = () => cancel(id);
  // A run stays paused if it could not go on when its last approval was decided.
  const isDecided = status === "paused" && run.approvals.length === 0;
  if (RESUMABLE.includes(status) || isDecided) tasks.Resume = () => follow(id, runPath(id, "resume"), {});
  const about = joined(
    moment(startedAt),
    endedAt !== undefined && duration(endedAt - startedAt),
    tokens(result?.usage),
    attempts > 1 && `started ${attempts} times`,
    conversation && `conversation ${conversation}`,
    user && `user ${user}`,
    `run ${id}`,
  );
  return [h("div.row.title", {}, h("h1", {}, agent), badge(status), actions([], tasks)), h("p.muted", {}, about)];
}
