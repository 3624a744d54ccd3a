import type { Approval } from "#server/schemas.js";
import { follow, get, runPath } from "./api.js";
import { draw, h, link, type View } from "./dom.js";
import { actions, joined, payload } from "./parts.js";

export function approvalsView(): View {
  const list = h("div.stack");
  // Kept by id, so that a reason being typed outlives a change in the rest of the list.
  let cards = new Map<string, HTMLElement>();
  return {
    element: h("div.stack", {}, h("h1", {}, "Approvals"), list),
    async refresh() {
      const { approvals, next } = await get<{ approvals: Approval[]; next?: number }>("approvals");
      cards = new Map(approvals.map((each) => [each.id, cards.get(each.id) ?? approvalCard(each, true)]));
      draw(list, [...cards.keys()], () => [
        ...cards.values(),
        cards.size === 0 && h("p.muted", {}, "Nothing is waiting for approval."),
        next !== undefined && h("p.muted", {}, "Older ones appear as these are decided."),
      ]);
    },
  };
}

export function approvalCard({ id, runId, plugin, label, input }: Approval, withLink: boolean): HTMLElement {
  const key = (part: string) => ({ "data-key": `${part} ${id}` });
  const reason = h("input", { ...key("reason"), "aria-label": "Reason", placeholder: "Reason (optional)" });
  const decide = (reject: boolean) => () =>
    follow(runId, runPath(runId, "approve"), {
      approval: id,
      reject,
      reason: (reason as HTMLInputElement).value || undefined,
    });
  return h(
    "section.card.approval",
    { "aria-label": `Approval for ${plugin}` },
    h(
      "div.row",
      {},
      h("strong", {}, `${joined(plugin, label !== plugin && label)} is waiting for approval`),
      withLink && h("a", { href: link("runs", runId), ...key("run") }, "Open the run"),
    ),
    payload(input),
    actions([reason], { Reject: decide(true), Approve: decide(false) }),
  );
}
