import { useLayoutEffect, useRef } from "preact/hooks";
import { runLink, withQuery } from "../address.js";
import { runPath } from "../api/client.js";
import type { Run, WaitPage } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { Chat } from "../conversations/chat.js";
import { useMessages } from "../conversations/transcript.js";
import { moment } from "../ui/format.js";
import { Empty, Loaded, Section } from "../ui/layout.js";
import { Badge, Facts, Payload } from "../ui/parts.js";
import { titleOf, WaitCard } from "./wait-card.js";

/** One approval or question, above what the customer has said. */
export function WaitPane({ runId, id }: { runId: string; id: string }) {
  const resource = useResource<Run>(runPath(runId), { every: 1000 });
  const pane = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => pane.current?.focus(), []);
  return (
    <div class="stack padded" ref={pane} tabIndex={-1}>
      <Loaded resource={resource}>
        {(run) => {
          const wait = run.waits.find((each) => each.id === id);
          if (!wait) return <Empty>This request is no longer part of its run.</Empty>;
          return (
            <>
              <WaitCard run={run} wait={wait} />
              <Context run={run} />
              <a href={runLink(run.id)}>Open the run</a>
            </>
          );
        }}
      </Loaded>
    </div>
  );
}

/** What is kept of a decision whose conversation has been deleted. */
export function ErasedPane({ runId, id, erasedAt }: { runId: string; id: string; erasedAt: number }) {
  return (
    <div class="stack padded">
      <Loaded resource={useResource<WaitPage>(withQuery("decisions", { runId, limit: 100 }))}>
        {({ waits }) => {
          const wait = waits.find((each) => each.id === id && each.erasedAt === erasedAt);
          if (!wait?.decision) return <Empty>This decision is no longer kept.</Empty>;
          const { outcome, approved, answer, by, at } = wait.decision;
          const call = wait.succeeded ? "Succeeded" : wait.usedAt ? "Began, and had not succeeded" : "Was not made";
          const facts = {
            User: wait.user,
            "Decided by": by,
            "Decided at": moment(at),
            Answer: answer === undefined ? undefined : String(answer),
            Call: approved ? call : undefined,
            Run: runId,
            "Idempotency key": wait.idempotencyKey,
            "Conversation deleted": moment(erasedAt),
          };
          return (
            <section class="card stack" aria-label={titleOf(wait)}>
              <div class="row spread">
                <h2>{titleOf(wait)}</h2>
                <Badge state={outcome} />
              </div>
              <Facts of={facts} />
            </section>
          );
        }}
      </Loaded>
    </div>
  );
}

function Context({ run: { conversation, user, input } }: { run: Run }) {
  const { data } = useMessages(conversation === undefined ? undefined : { conversation, user });
  return data ? (
    <Section title="The conversation so far">
      <Chat messages={data.messages} user={user} />
    </Section>
  ) : (
    <Section title="The request">
      <Payload value={input} />
    </Section>
  );
}
