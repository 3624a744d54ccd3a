import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { STORE } from "../../config/plan.js";
import type { Conclave, RunRecord, TraceNode } from "../../index.js";
import { runOf } from "../../orchestrator/runs/waits/ledger.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import type { Part } from "../../protocol/plugin/parts.js";
import type { Question } from "../../protocol/plugin/waits.js";
import type { Gateway } from "../gateway.js";
import type { Caller } from "../identity/caller.js";
import { findRun } from "../recorded.js";
import { Id, named } from "../schemas.js";
import { contentFrom, fileFrom } from "./parts.js";
import type { Turn } from "./turn.js";

const text = z.string().optional();
const UiPart = z.object({ type: z.string(), id: text, text, state: text, url: text, mediaType: text, filename: text });
const UiMessage = z.object({ id: text, role: z.enum(["system", "user", "assistant"]), parts: z.array(UiPart) });
type UiMessage = z.infer<typeof UiMessage>;

export const UiChatRequest = named(
  "UiChatRequest",
  z.object({
    id: Id.optional().describe("The conversation"),
    messages: z.array(UiMessage).min(1),
    trigger: text,
    messageId: z.string().nullish().describe("The message that is edited or answered again"),
    agent: text,
    user: Id.optional(),
  }),
);
type UiChatRequest = z.infer<typeof UiChatRequest>;

/** Works out what a `useChat` request asks for: a new run, or an earlier one again. */
export async function turnOf(gateway: Gateway, caller: Caller, body: UiChatRequest): Promise<Turn> {
  const { app } = gateway;
  const { id: conversation, agent = app.entry, user } = body;
  const said = withoutResends(body.messages);
  const messages = said.flatMap(({ role, parts }): Utterance[] =>
    role === "system" ? [] : [{ role, ...contentFrom(parts.flatMap(readPart)) }],
  );
  const turn: Turn = { agent, conversation, user, messages };
  const last = said.at(-1);
  if (!app.records || conversation === undefined || !last?.id) return turn;

  const isRegenerated = body.trigger === "regenerate-message";
  const isEdit = !isRegenerated && Boolean(body.messageId);
  const owner = { user: caller.user ?? user, conversation };
  const hasSeen = (question: Question) => said.some((message) => shows(message, question));
  const withdrawOthers = (own?: string) =>
    withdrawQuestions(gateway, caller, { ...owner, agent }, (question) => question.runId === own || hasSeen(question));
  // The message names its run, so that trying a failed one again goes on from the step that failed.
  let runId = keyOf([agent, user, conversation, last]);
  for (; ; runId = keyOf(runId)) {
    const earlier = await gateway.record(runId, caller).catch(() => undefined);
    if (!earlier) break;
    if (isRegenerated && (await mayRunAgain(app, earlier))) continue;
    // An edit may go back to a wording that was sent before. An answer to a run that was cancelled since is no answer.
    const own = earlier.answers ? runOf(earlier.answers.id) : runId;
    if (isEdit && earlier.answers && (await findRun(app, own))?.status === "cancelled") continue;
    if (isEdit) await withdrawOthers(own);
    const isTriedAgain = isRegenerated || said.length < body.messages.length;
    return { ...turn, runId, isTriedAgain, messages: earlier.history ? messages : messages.slice(-1) };
  }

  // No agent remembers the turn of a withdrawn question, so only the client knows what led up to this message.
  if ((isRegenerated || isEdit) && (await withdrawOthers())) return { ...turn, runId };
  // The stored conversation has tool results that the client lacks. An agent needs them most after an edit, since it
  // would otherwise do again what it did for the first wording.
  const isStored = (await app.runs.list({ ...owner, limit: 1 })).runs.some((run) => run.user === owner.user);
  // A page that sends only the new message does not say what it shows.
  return {
    ...turn,
    runId,
    hasSeen: said.length > 1 ? hasSeen : undefined,
    messages: isStored ? messages.slice(-1) : messages,
  };
}

const keyOf = (value: unknown): string => `chat-${hash("sha256", JSON.stringify(value), "base64url")}`;

/** A message that is sent again before it has had a whole reply, as by a double click, is still the first one. */
function withoutResends(messages: UiMessage[]): UiMessage[] {
  const last = messages.at(-1);
  const isResend = ({ role, parts }: UiMessage) => role === "user" && isDeepStrictEqual(parts, last?.parts);
  const isCutOff = ({ parts }: UiMessage) => parts.some(({ state }) => state === "streaming");
  const before = messages.findLastIndex((message) => !isResend(message) && !isCutOff(message));
  const first = messages.findIndex((message, at) => at > before && isResend(message));
  return first < 0 ? messages : messages.slice(0, first + 1);
}

/** Whether a new run of the same message would repeat no effect, and answer no other question. */
async function mayRunAgain(app: Conclave, { id, status, answers, result }: RunRecord): Promise<boolean> {
  const hasActed = ({ plugin, children }: TraceNode): boolean => {
    const { coordinates, idempotent } = app.plugin(plugin) ?? {};
    return !(coordinates || idempotent || plugin === STORE) || children.some(hasActed);
  };
  return status === "done" && !answers && !result?.details.human && !hasActed(await app.runs.trace(id));
}

/** Cancels the runs whose questions have gone from the user's screen, and says whether there were any. */
async function withdrawQuestions(
  gateway: Gateway,
  caller: Caller,
  { user, conversation, agent }: Pick<Turn, "user" | "conversation" | "agent">,
  isShown: (question: Question) => boolean,
): Promise<boolean> {
  const { waits } = await gateway.app.runs.waits({ user, conversation, agents: [agent], kind: "question", to: "user" });
  const gone = waits.filter((wait) => wait.kind === "question" && wait.user === user && !isShown(wait));
  for (const runId of new Set(gone.map((wait) => wait.runId))) await gateway.cancel(runId, caller);
  return gone.length > 0;
}

/** A reply that the page has read from the transcript has only the question's text. */
function shows({ role, parts }: UiMessage, { id, text }: Question): boolean {
  const asked = parts.filter(({ type }) => type === "data-question");
  if (asked.length > 0) return asked.some((part) => part.id === id);
  return role !== "user" && parts.some((part) => part.text?.includes(text));
}

/** Steps, reasoning, tool calls and data in earlier replies are the client's own view, and are left out. */
function readPart({
  type,
  text,
  url = "",
  mediaType = "application/octet-stream",
  filename,
}: z.infer<typeof UiPart>): Part[] {
  if (type === "file") return [fileFrom(url, 'a file\'s "url"', mediaType, filename)];
  return type === "text" && text ? [{ type, text }] : [];
}
