import type { DebateDetails } from "#agents/debate/details.js";
import type { Decision } from "#agents/router/routes.js";
import type { TraceNode } from "#orchestrator/runs/trace.js";
import type { JsonObject } from "#protocol/json.js";
import { type Child, h } from "./dom.js";
import { asText, count, duration, joined, payload, section, table, tokens } from "./parts.js";

/** All that is known of one call. */
export function stepDetails({ plugin, duration: took, usage, input, output, error, details = {} }: TraceNode): Child {
  // A paused run's approvals have cards of their own.
  const { approvals: _, ...shown } = details;
  const failure = error && error.code !== "PAUSED" && h("pre.prose.error", {}, `${error.code}: ${error.message}`);
  return [
    h("div.row", {}, h("h2", {}, plugin), h("small", {}, joined(took !== undefined && duration(took), tokens(usage)))),
    h(
      "div.pair",
      {},
      input !== undefined && section("Input", payload(input)),
      output !== undefined && section("Output", payload(output)),
      failure && section("Error", failure),
    ),
    explain(shown),
    Object.keys(shown).length > 0 && h("details", {}, h("summary", {}, "Details as JSON"), payload(shown)),
  ];
}

/** Any plugin may set details, so a router's and a debate's are known by their shape, and may not fit it. */
function explain(details: JsonObject): Child {
  try {
    if (Array.isArray(details.candidates)) return routing(details as Decision);
    return Array.isArray(details.tally) && debate(details as DebateDetails);
  } catch {
    return undefined;
  }
}

function routing({ agent, label, confidence, by, candidates }: Decision): Child {
  const rows = [{ agent, label, confidence }, ...candidates].map((each, i) => [
    h(i === 0 ? "strong" : "span", {}, each.label ?? "none"),
    each.agent ?? "nobody",
    meter(each.confidence, each.confidence.toFixed(2), i === 0),
  ]);
  return section(`Routed to ${agent ?? "nobody"} by ${by}`, table(["Label", "Agent", "Confidence"], rows));
}

function debate({ by, tie, rounds, tally, transcript, rulings = [] }: DebateDetails): Child {
  const total = tally.reduce((sum, { votes }) => sum + votes, 0);
  const standings = tally.map(({ answer, votes, members }, i) => [
    brief(answer),
    members.join(", "),
    meter(votes / total || 0, count(votes, "vote"), i === 0),
  ]);
  const turns = transcript.map(({ round, member, answer, reply, error }, i) => [
    round !== transcript[i - 1]?.round && String(round),
    member,
    answer === null ? h("span.muted", {}, "abstained") : brief(answer),
    error ? h("span.error", {}, `${error.code}: ${error.message}`) : brief(reply),
  ]);
  const verdicts = rulings.map(({ answer, reply }) => [brief(answer), brief(reply)]);
  return [
    section(
      joined("Tally", by && `decided by ${by}`, tie && "a tie"),
      table(["Answer", "Members", "Votes"], standings),
    ),
    section(count(rounds, "round"), table(["Round", "Member", "Answer", "Reply"], turns)),
    verdicts.length > 0 && section("The judge", table(["Choice", "Reply"], verdicts)),
  ];
}

/** The whole of a reply is in its own call. */
function brief(value: unknown): string {
  const fields = value?.constructor === Object && Object.entries(value as object);
  const text = fields ? joined(...fields.map(([key, each]) => `${key}: ${asText(each)}`)) : asText(value);
  return text.length > 240 ? `${text.slice(0, 240)}…` : text;
}

function meter(share: number, label: string, isLead: boolean): HTMLElement {
  const bar = h("span.bar", { style: `width: ${share * 100}%`, "data-state": !isLead && "behind" });
  return h("span.meter", {}, h("span.track", {}, bar), label);
}
