import { signal } from "@preact/signals";
import { useRef } from "preact/hooks";
import { call, conversationPath, drafts, randomId } from "../api/client.js";
import type { ConversationId, Handoff } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { Chat, Composer } from "../conversations/chat.js";
import { ago, joined } from "../ui/format.js";
import { Button, Problem, useAction } from "../ui/forms.js";
import { Empty, Loaded } from "../ui/layout.js";

/** A conversation that people have taken over, to reply in and to give back. */
export function HandoffPane(id: ConversationId) {
  const path = conversationPath("handoffs", id);
  const resource = useResource<Handoff>(path);
  const draft = drafts.get(path) ?? signal("");
  drafts.set(path, draft);
  const release = useAction();
  // A reply that is sent again after a lost answer keeps its key, so the customer gets it once.
  const sent = useRef({ text: "", key: "" });
  const reply = async (text: string) => {
    if (sent.current.text !== text) sent.current = { text, key: randomId() };
    await call(conversationPath("handoffs", id, "reply"), { body: sent.current });
    sent.current = { text: "", key: "" };
  };
  const giveBack = () => release.perform(() => call(conversationPath("handoffs", id, "release"), { body: {} }));

  if (resource.error?.code === "NOT_FOUND") return <Empty>This conversation is back with the agents.</Empty>;
  return (
    <Loaded resource={resource}>
      {({ messages, from, desk, since, reason }) => (
        <>
          <div class="pane-head">
            <div class="row spread">
              <h2>{joined(id.user, id.conversation)}</h2>
              <Button isOff={release.isBusy} onPress={giveBack}>
                Release to the agents
              </Button>
            </div>
            <p class="muted">{joined(`Handed to ${desk}${from ? ` by ${from}` : ""} ${ago(since)}`, reason)}</p>
            <Problem>{release.error?.message}</Problem>
          </div>
          <Chat messages={messages} user={id.user} />
          <Composer label="Reply" placeholder={`Reply to ${id.user ?? "the customer"}…`} send={reply} draft={draft} />
        </>
      )}
    </Loaded>
  );
}
