import { useRef, useState } from "preact/hooks";
import { link, runLink } from "../address.js";
import { call, runPath } from "../api/client.js";
import { continueRun, startRun, streamed } from "../api/running.js";
import type { Run, TraceNode } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { conversationLink } from "../conversations/transcript.js";
import { titleOf, WaitCard } from "../inbox/wait-card.js";
import { brief, duration, joined, moment, tokens, workTime } from "../ui/format.js";
import { Button, Problem, useAction, useIsRead } from "../ui/forms.js";
import { Empty, Loaded, Page } from "../ui/layout.js";
import { Badge } from "../ui/parts.js";
import { CallDetails, Exchange } from "./call.js";
import { isOpen, isResumable, refusalText, wantsForce } from "./states.js";
import { flatten } from "./timeline.js";
import { Waterfall } from "./waterfall.js";

export function RunPage({ id }: { id: string }) {
  const resource = useResource<Run>(runPath(id), { every: 1000 });
  const { data: run, error } = resource;
  // One that this page has just started may not be recorded yet.
  const isGone = error?.code === "NOT_FOUND" && !streamed.value.has(id);
  return (
    <Page
      title={run ? `Run of ${run.agent}` : "Run"}
      about={run && brief(run.input)}
      aside={run && <Actions run={run} />}
    >
      {isGone ? (
        <Empty>
          There is no such run. It may have been deleted or forgotten. <a href={link("runs")}>See all runs</a>
        </Empty>
      ) : (
        <Loaded resource={run ? resource : {}}>{(run) => <Details run={run} />}</Loaded>
      )}
    </Page>
  );
}

function Actions({ run }: { run: Run }) {
  const { id, agent, input, user, attempts } = run;
  const { perform, isBusy, error } = useAction();
  const isRead = useIsRead(run.status);
  const resume = (force: boolean) => continueRun(id, "resume", { force }, (now) => now.attempts > attempts);
  const runAgain = async () => {
    location.hash = runLink(await startRun({ agent, input, user }));
  };
  const button = (label: string, task: () => Promise<unknown>) => (
    <Button key={label} isOff={isBusy || !isRead} onPress={() => perform(task)}>
      {label}
    </Button>
  );
  const mayForce = isResumable(run) && wantsForce(error);
  return (
    <>
      <div class="row">
        {isResumable(run) && button("Resume", () => resume(false))}
        {mayForce && button("Resume anyway", () => resume(true))}
        {isResumable(run) && button("Run again", runAgain)}
        {isOpen(run) && button("Cancel", () => call(runPath(id, "cancel"), { body: {} }))}
      </div>
      <Problem>
        {mayForce
          ? `${refusalText(error)} Resuming anyway keeps the finished steps. Running again repeats them.`
          : error?.message}
      </Problem>
    </>
  );
}

function Details({ run }: { run: Run }) {
  const { id, status, startedAt, attempts, conversation, user, waited, result } = run;
  const every = status === "running" ? 700 : 60_000;
  const trace = useResource<TraceNode>(runPath(id, "trace"), { every, version: `${status} ${attempts}` });
  const sleep = isOpen(run) && run.waits.find(({ kind, decision }) => kind === "timer" && !decision)?.dueAt;
  const about = joined(
    moment(startedAt),
    run.endedAt !== undefined && `took ${workTime(run)}`,
    waited !== undefined && `waited ${duration(waited)}`,
    !!sleep && `sleeps until ${moment(sleep)}`,
    tokens(result?.usage),
    attempts > 1 && `started ${attempts} times`,
    user && `user ${user}`,
    `run ${id}`,
  );
  return (
    <>
      <p class="row muted">
        <Badge state={status} />
        <span>{about}</span>
        {conversation && <a href={conversationLink({ conversation, user })}>Open the conversation</a>}
      </p>
      <PendingWait run={run} />
      <div class="card">
        <Exchange
          input={run.input}
          output={result?.ok ? result.output : streamed.value.get(id) || undefined}
          error={result?.ok === false ? result.error : undefined}
        />
      </div>
      <Loaded resource={trace}>{(root) => <Calls run={run} root={root} />}</Loaded>
    </>
  );
}

/** Shows one card, and keeps to it after it is decided. The next takes its place only when the reader asks. */
function PendingWait({ run }: { run: Run }) {
  const pending = isOpen(run) ? run.waits.filter(({ kind, decision }) => kind !== "timer" && !decision) : [];
  const first = useRef<string>(undefined);
  first.current ??= pending[0]?.id;
  const [chosen, choose] = useState<string>();
  const wait = run.waits.find(({ id }) => id === (chosen ?? first.current));
  const others = pending.filter((each) => each !== wait);
  if (!wait) return null;
  return (
    <>
      <WaitCard key={wait.id} run={run} wait={wait} />
      {others.map((other) => (
        <p key={other.id} class="row">
          <Button onPress={() => choose(other.id)}>Review</Button>
          {joined(titleOf(other), brief(other.text ?? other.input))}
        </p>
      ))}
    </>
  );
}

function Calls({ run, root }: { run: Run; root: TraceNode }) {
  const rows = flatten(root);
  const [selected, select] = useState("");
  const row = rows.find(({ key }) => key === selected) ?? rows[0];
  return (
    <>
      <Waterfall run={run} rows={rows} selected={row?.key} select={select} />
      {row && <CallDetails key={row.key} run={run} row={row} />}
    </>
  );
}
