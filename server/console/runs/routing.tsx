import type { Decision } from "#agents/router/decision.js";
import { percent } from "../ui/format.js";
import { Section } from "../ui/layout.js";
import { Meter, Table } from "../ui/parts.js";
import { Correction } from "./correction.js";

export type RoutingDetails = Decision & {
  handoffs?: { from: string; to: string; note?: string }[];
  failed?: { agent: string; error: { message: string } };
};

export function Routing({ runId, router, details }: { runId: string; router: string; details: RoutingDetails }) {
  const { agent, label, confidence, candidates, by, handoffs, failed } = details;
  // After a handoff or a failure, `agent` is the one that answered, and the label still belongs to the first.
  const first = handoffs?.[0]?.from ?? failed?.agent ?? agent;
  const isGuess = by === "fallback" && !failed;
  const chosen = label === null ? [] : [{ label, agent: isGuess ? "–" : first, confidence }];
  const rows = [...chosen, ...candidates].map((each) => [
    each.label,
    each.agent,
    <Meter key="" share={each.confidence} label={percent(each.confidence)} isLead={!isGuess && each.label === label} />,
  ]);
  return (
    <Section title="Route">
      <p>{story(details, first ?? "nobody")}</p>
      {rows.length > 0 && <Table head={["Label", "Desk", "Confidence"]} rows={rows} />}
      <Correction runId={runId} router={router} suggested={isGuess ? label : candidates[0]?.label} />
    </Section>
  );
}

function story(details: RoutingDetails, first: string): string {
  const { agent, handoffs = [], failed } = details;
  return [
    failed || handoffs.length > 0 ? `The message went to ${first} first.` : reasonFor(details, first),
    ...handoffs.map(({ from, to, note }) => `Then ${from} handed it to ${to}${note ? `: “${note}”` : "."}`),
    ...(failed ? [`The fallback, ${agent}, took it because ${failed.agent} failed: ${failed.error.message}`] : []),
  ].join(" ");
}

function reasonFor({ by, label, confidence, offered = [] }: Decision, desk: string): string {
  switch (by) {
    case "rule":
      return `The message matched a rule of ${desk}.`;
    case "classifier":
      return `The classifier read the message as “${label}”, ${percent(confidence)} sure, and sent it to ${desk}.`;
    case "conversation":
      return `The message follows on from the one before, so it stayed with ${desk}.`;
    case "model":
      return `The router asked its model, which chose ${desk}.`;
    case "question":
      return `The router asked the customer to choose: ${offered.map(({ agent }) => agent).join(" or ")}.`;
    case "answer":
      return `The customer chose ${desk} when the router asked.`;
    default:
      return `No label was likely enough, so the message went to the fallback, ${desk}.`;
  }
}
