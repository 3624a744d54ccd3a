import { useState } from "preact/hooks";
import { go, type Query } from "../address.js";
import { randomId } from "../api/client.js";
import { startRun, streamed } from "../api/running.js";
import type { Agent, Me, Message } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { Button } from "../ui/forms.js";
import { parseJson, placeholderFor } from "../ui/json.js";
import { Empty, Page } from "../ui/layout.js";
import { Chat, Composer } from "./chat.js";
import { useMessages } from "./transcript.js";

/** A chat with any exposed agent. Its first message starts a conversation, so that follow-ups are understood. */
export function Try({ query, me }: { query: Query; me: Me }) {
  const { conversation } = query;
  const agents = useResource<{ agents: Agent[] }>("agents", { every: 10_000 }).data?.agents ?? [];
  const agent = agents.find(({ name }) => name === query.agent) ?? agents[0];
  const [chosenJson, setJson] = useState<boolean>();
  const isJson = chosenJson ?? (agent?.input?.type !== undefined && agent.input.type !== "string");
  const recorded =
    useMessages(conversation === undefined ? undefined : { conversation, user: me.user }).data?.messages ?? [];
  // A message that waits for its turn in the conversation has no record yet.
  const [sent, setSent] = useState<(Message & { runId: string; conversation: string })[]>([]);
  const isUnrecorded = ({ runId }: Message) => !recorded.some((message) => message.runId === runId);
  const waiting = sent.filter((each) => each.conversation === conversation && streamed.value.has(each.runId));
  const messages = [...recorded, ...waiting.filter(isUnrecorded)];

  const send = async (text: string) => {
    const input = isJson ? parseJson(text) : text;
    const id = conversation ?? `try-${randomId()}`;
    const runId = await startRun({ input, agent: agent?.name ?? query.agent, conversation: id });
    setSent([
      ...waiting,
      { id: `${runId}/input`, role: "user", content: input, at: Date.now(), runId, conversation: id },
    ]);
    if (conversation === undefined) go("try", { ...query, conversation: id });
  };
  const choose = (name: string) => {
    setJson(undefined);
    go("try", { agent: name, conversation });
  };
  const settings = (
    <div class="row">
      <input
        key={conversation}
        aria-label="Conversation"
        placeholder="Conversation (optional)"
        maxLength={512}
        defaultValue={conversation}
        onChange={({ currentTarget }) => go("try", { ...query, conversation: currentTarget.value })}
      />
      <Button onPress={() => go("try", { agent: query.agent })}>New chat</Button>
    </div>
  );
  return (
    <Page title="Try" about={agent?.name} aside={settings} fills>
      <div class="pane card flush">
        {messages.length > 0 ? (
          <Chat messages={messages} user="You" />
        ) : (
          <Empty>{agent?.description ?? "Write as a customer would."}</Empty>
        )}
        <Composer
          label="Message"
          placeholder={placeholderFor(agent?.input) ?? `Message ${agent?.name ?? "the agent"}…`}
          send={send}
          isFocused
        >
          <select aria-label="Agent" value={agent?.name} onChange={({ currentTarget }) => choose(currentTarget.value)}>
            {agents.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
          <label class="row">
            <input type="checkbox" checked={isJson} onChange={({ currentTarget }) => setJson(currentTarget.checked)} />
            JSON
          </label>
        </Composer>
      </div>
    </Page>
  );
}
