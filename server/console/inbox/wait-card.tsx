import { useState } from "preact/hooks";
import { runPath } from "../api/client.js";
import { continueRun } from "../api/running.js";
import type { Run, TraceNode, Wait } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { isOpen, refusalText, wantsForce } from "../runs/states.js";
import { flatten } from "../runs/timeline.js";
import { ago, joined, moment } from "../ui/format.js";
import { Button, Problem, useAction, useIsRead } from "../ui/forms.js";
import { Badge, Payload } from "../ui/parts.js";
import { AnswerForm, ApprovalForm, type Choice } from "./wait-forms.js";

export function titleOf({ kind, plugin, tool }: Wait): string {
  return kind === "approval" ? `Approval for ${tool ? `${plugin}.${tool}` : plugin}` : `Question from ${plugin}`;
}

/** Shows one wait for as long as it is on screen: first to decide it, and then to tell what came of that. */
export function WaitCard({ run, wait }: { run: Run; wait: Wait }) {
  const { id, kind, decision, dueAt } = wait;
  const action = useAction();
  const isRead = useIsRead(id);
  const [sent, setSent] = useState<Choice>();

  const decide = (choice: () => Choice) =>
    action.perform(async () => {
      const body = choice();
      setSent(body);
      const isDecided = ({ waits }: Run) => waits.some((each) => each.id === id && each.decision);
      await continueRun(run.id, kind === "approval" ? "approve" : "answer", { ...body, [kind]: id }, isDecided);
    });
  const isPending = !decision && isOpen(run);
  const loss = lossOf(wait, sent, action.error);
  const Form = kind === "approval" ? ApprovalForm : AnswerForm;
  const isOff = !isRead || action.isBusy || (sent !== undefined && !action.error);

  return (
    <section class="card stack wait" aria-label={titleOf(wait)} data-pending={isPending}>
      <div class="row spread">
        <h2>{titleOf(wait)}</h2>
        <Badge state={decision?.outcome ?? (isPending ? "waiting" : "withdrawn")} />
      </div>
      <p class="muted">
        {joined(
          wait.user ? `For ${wait.user}` : "For an unnamed user",
          wait.label !== wait.plugin && wait.label,
          `asked ${ago(wait.createdAt)}`,
          isPending && dueAt !== undefined && `expires ${moment(dueAt)}`,
          wait.to === "user" && "meant for the user to answer",
        )}
      </p>
      <Payload value={kind === "approval" ? wait.input : wait.text} />
      {isPending && <Form wait={wait} isOff={isOff} decide={decide} />}
      {isPending && sent && !loss && wantsForce(action.error) && (
        <Button onPress={() => decide(() => ({ ...sent, force: true }))}>Go on with the changed code</Button>
      )}
      <Problem>{loss ?? refusalText(action.error)}</Problem>
      <div class="stack" role="status">
        {decision && <Outcome run={run} wait={wait} decision={decision} />}
        {!decision && !isPending && <p>Nothing is left to decide: the run is {run.status}.</p>}
      </div>
    </section>
  );
}

/** Tells whoever decided too late that the decision on the card is not theirs. */
function lossOf({ id, kind, decision }: Wait, sent: Choice | undefined, error: Error | undefined): string | undefined {
  if (!sent) return undefined;
  const [mine, meant] =
    kind === "question" ? ["answer", "answered"] : sent.reject ? ["rejection", "rejected"] : ["approval", "approved"];
  // Two people may choose alike. Then only the refusal, which names the wait, tells which was second.
  const isLate = error?.message.includes(`${id} has already`) || (decision && decision.outcome !== meant);
  return isLate ? `Your ${mine} came too late, and changed nothing.` : undefined;
}

function Outcome({ run, wait, decision }: { run: Run; wait: Wait; decision: NonNullable<Wait["decision"]> }) {
  const { outcome, by, at, reason, input, answer } = decision;
  const given = input === undefined ? answer : input;
  const what = `${outcome.replace(/^./, (first) => first.toUpperCase())}${input === undefined ? "" : " with an edit"}`;
  return (
    <>
      <p>{joined(by ? `${what} by ${by}` : what, moment(at), reason)}</p>
      {given !== undefined && <Payload value={given} />}
      {outcome === "approved" && <CallOutcome run={run} wait={wait} />}
      {outcome === "answered" && run.result?.ok === false && run.status === "failed" && (
        <Notice tone="bad" text={`The run then failed: ${run.result.error.message}`} />
      )}
    </>
  );
}

/** A run may go on well after a call has failed, so only the trace tells how the approved call itself ended. */
function CallOutcome({ run, wait }: { run: Run; wait: Wait }) {
  const every = run.status === "running" ? 1000 : 30_000;
  const { data } = useResource<TraceNode>(runPath(run.id, "trace"), { every, version: run.status });
  if (!data) return null;
  const call = flatten(data).findLast(({ node }) => node.waits?.some(({ id }) => id === wait.id))?.node;
  if (call?.error && call.error.code !== "PAUSED") {
    return <Notice tone="bad" text={`The approved call failed: ${call.error.message}`} />;
  }
  if (call?.output !== undefined) return <Notice tone="good" text="The approved call succeeded." />;
  if (run.status === "running") return <Notice tone="busy" text="The approved call is under way. You need not wait." />;
  return <Notice tone={isOpen(run) ? "warn" : "bad"} text={`The call has not finished: the run is ${run.status}.`} />;
}

function Notice({ tone, text }: { tone: string; text: string }) {
  return (
    <p class="notice" data-tone={tone}>
      {text}
    </p>
  );
}
