import { go, link, type Query, withQuery } from "../address.js";
import type { ConversationId, Message } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { ago, brief, joined } from "../ui/format.js";
import { onSubmit } from "../ui/forms.js";
import { Item, List, Loaded, Page, Split } from "../ui/layout.js";
import { Chat } from "./chat.js";
import { useMessages } from "./transcript.js";

type ConversationPage = { conversations: (ConversationId & { updatedAt: number; latest: Message[] })[]; next?: number };

export function Conversations({ query }: { query: Query }) {
  const { of, after, conversation, user } = query;
  const resource = useResource<ConversationPage>(withQuery("conversations", { user: of, after, limit: 25 }));
  const find = (form: HTMLFormElement) => go("conversations", { of: String(new FormData(form).get("of")).trim() });
  const search = (
    <form onSubmit={onSubmit(find)}>
      <input
        key={of}
        type="search"
        name="of"
        aria-label="User"
        placeholder="Find a user"
        defaultValue={of}
        data-shortcut
      />
    </form>
  );
  const list = (
    <Loaded resource={resource}>
      {({ conversations, next }) => (
        <List empty="No conversations were found." next={next}>
          {conversations.map((each) => (
            <Item
              key={JSON.stringify([each.conversation, each.user])}
              href={link("conversations", { of, after, conversation: each.conversation, user: each.user })}
              title={joined(each.user, each.conversation)}
              text={brief(each.latest.find(({ role }) => role === "user")?.content)}
              time={ago(each.updatedAt)}
              note={<small>{each.latest.at(-1)?.route?.agent}</small>}
              isOpen={each.conversation === conversation && each.user === user}
            />
          ))}
        </List>
      )}
    </Loaded>
  );
  return (
    <Page title="Conversations" about={conversation} aside={search} fills>
      <Split list={list} back={link("conversations", { of, after })}>
        {conversation && <Conversation conversation={conversation} user={user} />}
      </Split>
    </Page>
  );
}

function Conversation(id: ConversationId) {
  return (
    <>
      <div class="pane-head row spread">
        <h2>{joined(id.user, id.conversation)}</h2>
        <a href={link("runs", { conversation: id.conversation, user: id.user })}>Its runs</a>
      </div>
      <Loaded resource={useMessages(id)}>{({ messages }) => <Chat messages={messages} user={id.user} />}</Loaded>
    </>
  );
}
