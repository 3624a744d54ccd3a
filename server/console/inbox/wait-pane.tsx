import { useLayoutEffect, useRef } from "preact/hooks";
import { runLink } from "../address.js";
import { runPath } from "../api/client.js";
import type { Run } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { Chat } from "../conversations/chat.js";
import { useMessages } from "../conversations/transcript.js";
import { Empty, Loaded, Section } from "../ui/layout.js";
import { Payload } from "../ui/parts.js";
import { WaitCard } from "./wait-card.js";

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
