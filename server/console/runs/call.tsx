import { useErrorBoundary } from "preact/hooks";
import type { DebateDetails } from "#agents/debate/details.js";
import type { Run, TraceNode, Wait } from "../api/types.js";
import { brief, joined, moment, tokens } from "../ui/format.js";
import { Section } from "../ui/layout.js";
import { Payload } from "../ui/parts.js";
import { Debate } from "./debate.js";
import { Routing, type RoutingDetails } from "./routing.js";
import type { Row } from "./timeline.js";

type ExchangeProps = { input: unknown; output: unknown; error?: { code: string; message: string } };

export function Exchange({ input, output, error }: ExchangeProps) {
  return (
    <div class="pair">
      {input !== undefined && (
        <Section title="Input">
          <Payload value={input} />
        </Section>
      )}
      {output !== undefined && (
        <Section title="Output">
          <Payload value={output} />
        </Section>
      )}
      {error && error.code !== "PAUSED" && (
        <Section title="Error">
          <pre class="prose error">{`${error.code}: ${error.message}`}</pre>
        </Section>
      )}
    </div>
  );
}

/** All that is known of one call. The first call's input and output are the run's, which the page shows already. */
export function CallDetails({ run, row: { node, depth } }: { run: Run; row: Row }) {
  const { plugin, usage, output, error, waits = [] } = node;
  // A call that was never made has its input only in its approval.
  const { input = waits.find((wait) => wait.kind === "approval")?.input } = node;
  const { approvals: _, ...details } = node.details ?? {};
  const hasDetails = Object.keys(details).length > 0;
  if (depth === 0 && !hasDetails && waits.length === 0) return null;
  return (
    <section class="card stack" aria-label="Selected call">
      <div class="row spread">
        <h2>{plugin}</h2>
        <small>{tokens(usage)}</small>
      </div>
      {depth > 0 && <Exchange input={input} output={output} error={error} />}
      {waits.map(({ id, kind, text, decision }: Wait) => (
        <p key={id}>
          {joined(
            `${text ?? `The ${kind}`} — ${decision?.outcome ?? "not decided"}${decision?.by ? ` by ${decision.by}` : ""}`,
            decision && moment(decision.at),
            decision?.reason,
            brief(decision?.answer),
          )}
        </p>
      ))}
      <Explanation run={run} node={node} />
      {hasDetails && (
        <details>
          <summary>Details as JSON</summary>
          <Payload value={details} />
        </details>
      )}
    </section>
  );
}

/** Any plugin may set details, so a router's and a debate's are known by their shape, and may not fit it. */
function Explanation({ run, node: { plugin, details = {}, output } }: { run: Run; node: TraceNode }) {
  const [misfit] = useErrorBoundary();
  if (misfit) return null;
  if (Array.isArray(details.candidates)) {
    return <Routing runId={run.id} router={plugin} details={details as RoutingDetails} />;
  }
  return Array.isArray(details.tally) ? <Debate details={details as DebateDetails} winner={output} /> : null;
}
