import { link, type Query, withQuery } from "../address.js";
import type { HandoffPage, WaitPage } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { ago, brief, joined, number } from "../ui/format.js";
import { Item, List, Loaded, Page, Split } from "../ui/layout.js";
import { Badge } from "../ui/parts.js";
import { HandoffPane } from "./handoff.js";
import { titleOf } from "./wait-card.js";
import { ErasedPane, WaitPane } from "./wait-pane.js";

const PAGE = 25;

export function useInboxCounts(): { waits?: number; handoffs?: number } {
  return {
    waits: useResource<WaitPage>("waits?to=staff&limit=1", { every: 3000 }).data?.total,
    handoffs: useResource<HandoffPage>("handoffs?limit=1", { every: 3000 }).data?.total,
  };
}

/** The list only opens things. What is open is named by the address, so no change in the list can replace it. */
export function Inbox({ query }: { query: Query }) {
  const { tab, after, run, wait, erased, conversation, user } = query;
  const { waits, handoffs } = useInboxCounts();
  const tabs = [
    { name: undefined, label: "To decide", total: waits },
    { name: "people", label: "Handed over", total: handoffs },
    { name: "decided", label: "Decided" },
  ];
  const choice = (
    <nav class="tabs" aria-label="Queues">
      {tabs.map(({ name, label, total }) => (
        <a key={label} href={link("inbox", { tab: name })} aria-current={name === tab ? "page" : undefined}>
          {label} {total !== undefined && <small>{number(total)}</small>}
        </a>
      ))}
    </nav>
  );
  return (
    <Page title="Inbox" about={conversation ?? run} aside={choice} fills>
      <Split
        list={tab === "people" ? <Handoffs query={query} /> : <Waits query={query} />}
        back={link("inbox", { tab, after })}
      >
        {conversation ? (
          <HandoffPane key={JSON.stringify([conversation, user])} conversation={conversation} user={user} />
        ) : run && wait && erased ? (
          <ErasedPane key={`${wait} ${erased}`} runId={run} id={wait} erasedAt={Number(erased)} />
        ) : (
          run && wait && <WaitPane key={wait} runId={run} id={wait} />
        )}
      </Split>
    </Page>
  );
}

function Waits({ query: { tab, after, wait: open, erased } }: { query: Query }) {
  const isPast = tab === "decided";
  const page = { to: "staff", limit: PAGE, after, order: isPast ? "newest" : "oldest" };
  return (
    <Loaded resource={useResource<WaitPage>(withQuery(isPast ? "decisions" : "waits", page))}>
      {({ waits, next }) => (
        <List empty={isPast ? "Nothing has been decided yet." : "Nothing is waiting for a decision."} next={next}>
          {waits.map((wait) => (
            <Item
              key={`${wait.id} ${wait.erasedAt}`}
              href={link("inbox", { tab, after, run: wait.runId, wait: wait.id, erased: wait.erasedAt?.toString() })}
              title={joined(wait.user, titleOf(wait))}
              text={wait.erasedAt ? "Conversation deleted" : brief(wait.text ?? wait.decision?.input ?? wait.input)}
              time={ago(wait.decision?.at ?? wait.createdAt)}
              note={wait.decision && <Badge state={wait.decision.outcome} />}
              isOpen={wait.id === open && wait.erasedAt?.toString() === erased}
            />
          ))}
        </List>
      )}
    </Loaded>
  );
}

function Handoffs({ query }: { query: Query }) {
  const { tab, after } = query;
  return (
    <Loaded resource={useResource<HandoffPage>(withQuery("handoffs", { limit: PAGE, after }))}>
      {({ handoffs, next }) => (
        <List empty="No conversation is with people." next={next}>
          {handoffs.map(({ conversation, user, since, last, waitingSince }) => (
            <Item
              key={JSON.stringify([conversation, user])}
              href={link("inbox", { tab, after, conversation, user })}
              title={joined(user, conversation)}
              text={brief(last.content)}
              time={ago(since)}
              note={<Badge state={waitingSince ? "unanswered" : "answered"} />}
              isOpen={conversation === query.conversation && user === query.user}
            />
          ))}
        </List>
      )}
    </Loaded>
  );
}
