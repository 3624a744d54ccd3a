import type { Run } from "../../../protocol/call/run.js";
import { copyJson, type Json } from "../../../protocol/json.js";
import type { Result, Utterance } from "../../../protocol/plugin/context.js";
import { type Question, questionToUser } from "../../../protocol/plugin/waits.js";
import type { ActiveConfig } from "../../lifecycle/active-config.js";
import type { DeskFinder } from "../desks.js";
import type { Mask } from "../mask.js";
import type { LaunchOptions } from "../options.js";
import type { Recorder } from "../recorder.js";
import { questionThread, withInput, wordsOf } from "../threads.js";
import { checkerOf, type Reading, readAnswer } from "./answers.js";
import { type Continuations, whenFree } from "./continuations.js";
import { alreadyDecided, type Ledger, lapse, runOf, type StoredWait, shown } from "./ledger.js";
import type { WaitLists } from "./lists.js";
import { changesSubject, type SubjectsDeps } from "./subjects.js";

type Asked = StoredWait & Question;

const UNSEEN = "it was sent before you saw this question";

/** `arrivedAt` is when the message began to wait for its turn, in milliseconds since the epoch. */
export type MessageOptions = LaunchOptions & { arrivedAt: number };

export interface RepliesDeps extends SubjectsDeps {
  config: ActiveConfig;
  ledger: Ledger;
  lists: WaitLists;
  recorder: Recorder;
  continuations: Continuations;
  mask: Mask;
  deskFor: DeskFinder;
}

/**
 * Lets a user's next message answer the question that they were asked. Such a message gets a record of its own, which
 * names the question, so that sending it again never answers the following one.
 */
export class Replies {
  constructor(private readonly deps: RepliesDeps) {}

  /** Answers with the message, or else starts a run on it. It is called in the conversation's turn. */
  async start(run: Run, input: unknown, options: MessageOptions): Promise<Result> {
    const { lists, config, deskFor, ledger, mask } = this.deps;
    const { agent = config.entry, history = [] } = options;
    const isChat = run.conversation === undefined;
    const hasSpoken = isChat && history.some(({ role }) => role === "user");
    const thread = hasSpoken ? questionThread(run, agent, history) : undefined;
    const [desk, pending] =
      isChat && !thread ? [] : await Promise.all([deskFor(run, agent), lists.inConversation({ ...run, thread })]);
    // A message for the staff answers no question of an agent's.
    if (desk) return this.run(run, input, { ...options, desk });
    const question = pending?.length
      ? await this.lastAsked(isChat ? askedIn(history, pending, run) : pending, agent)
      : undefined;
    const result =
      (question && (await this.answer(question, run, input, options))) ?? (await this.run(run, input, options));

    // A chat client names no conversation, so its questions are found by what has been said up to then.
    for (const open of isChat ? [question, questionToUser(result)] : []) {
      if (open) await ledger.pin(open.id, questionThread(run, agent, await withInput(history, input, mask)));
    }
    return result;
  }

  /** The question that the latest run to ask has shown. */
  private async lastAsked(pending: StoredWait[], agent: string): Promise<Asked | undefined> {
    const asked = pending.filter(
      (wait): wait is Asked => wait.kind === "question" && wait.to === "user" && wait.agent === agent && !lapse(wait),
    );
    const runId = asked.at(-1)?.runId;
    const result = runId && (await this.deps.recorder.find(runId))?.record.result;
    const latest = result ? questionToUser(result) : undefined;
    return asked.find(({ id }) => id === latest?.id) ?? asked.at(-1);
  }

  /** Gives undefined if the message is no answer. */
  private async answer(
    question: Asked,
    run: Run,
    input: unknown,
    options: MessageOptions,
  ): Promise<Result | undefined> {
    const { recorder, config } = this.deps;
    if (await recorder.find(run.id)) return undefined;
    const message = copyJson(input, "INVALID_INPUT", config.limits.payload);
    const { value: answer, doubt } = await read(message, question);
    const problem = isUnseen(question, options) ? UNSEEN : (doubt ?? (await problemOf(answer, question)));
    const text = wordsOf(message);
    // Any text fits a question that has no schema, but only an answer is likely to fit a narrow one.
    const isSure = !problem && isNarrow(question);
    const path = question.call?.path ?? [];
    if (text === undefined ? problem : !isSure && (await changesSubject(this.deps, text, path, !problem)))
      return undefined;

    const answers = { id: question.id, text: question.text, askedAt: question.createdAt, problem };
    if (!(await recorder.noteAnswer(run, message, options, answers))) return undefined;
    return this.deliver(question.id, run, answer, problem, options);
  }

  /** A message whose id has been seen before may be an answer that is being sent again. */
  private async run(run: Run, input: unknown, options: LaunchOptions): Promise<Result> {
    const { recorder, ledger } = this.deps;
    const result = await recorder.start(run, input, options);
    const record = result.details.answers === undefined ? undefined : (await recorder.read(run.id)).record;
    const found = record?.answers && (await ledger.find(record.answers.id));
    if (!record || !found) return result;
    const { value: answer } = await read(record.input, found.wait as Asked);
    return this.deliver(found.wait.id, run, answer, record.answers?.problem, options);
  }

  private deliver(
    id: string,
    message: Run,
    answer: Json,
    problem: string | undefined,
    options: LaunchOptions,
  ): Promise<Result> {
    const { ledger, recorder, continuations, mask } = this.deps;
    return continuations.guard(runOf(id), async () => {
      if (!problem) {
        const decision = { answer: await mask(answer), by: message.user, message: message.id, at: Date.now() };
        const { wait } = await ledger.settle(id, { outcome: "answered", ...decision });
        if (wait.decision?.message !== message.id) throw alreadyDecided(wait);
      }
      const resume = () => recorder.resume(runOf(id), { ...options, isUnattended: true, onlyWithNews: true });
      const result = await whenFree(resume, options.signal);
      const isStillAsked = problem && questionToUser(result)?.id === id;
      return isStillAsked ? { ...result, details: { ...result.details, refused: problem } } : result;
    });
  }
}

/**
 * Chats that began alike may have been asked different things, so each answers a question that its history shows. With
 * a user, any other is at least their own, and their client may have reworded it.
 */
function askedIn(history: Utterance[], pending: StoredWait[], { user }: Run): StoredWait[] {
  // A stream breaks a question into paragraphs if the model wrote its first words before calling a tool.
  const unspaced = (text: string) => text.replace(/\s/g, "");
  const replies = history.filter(({ role }) => role !== "user").map(({ content }) => unspaced(content));
  const isShown = (text: string) => replies.some((reply) => reply.includes(text));
  const seen = pending.filter((wait) => wait.kind === "question" && isShown(unspaced(wait.text)));
  return seen.length || user === undefined ? seen : pending;
}

/** A message with files is the answer if the question takes that. Otherwise its words are. */
async function read(message: Json, { schema }: Question): Promise<Reading> {
  const words = wordsOf(message);
  if (words === undefined || (words !== message && !(await (await checkerOf(schema))(message))))
    return { value: message };
  return readAnswer(words, schema);
}

async function problemOf(answer: Json, { schema }: Question): Promise<string | undefined> {
  const problem = await (await checkerOf(schema))(answer);
  // "Must be boolean" would not tell a customer what to type.
  return problem && schema?.type === "boolean" && typeof answer !== "boolean" ? 'must be "yes" or "no"' : problem;
}

/**
 * Whether the question never reached the user, or was asked while their message waited for its turn.
 * A time in the future is another machine's clock, and says nothing.
 */
function isUnseen(question: Asked, { hasSeen, arrivedAt }: MessageOptions): boolean {
  const { createdAt } = question;
  return hasSeen?.(shown(question)) === false || (createdAt > arrivedAt && createdAt <= Date.now());
}

function isNarrow({ schema }: Question): boolean {
  if (!schema) return false;
  return ["enum", "const", "pattern", "format"].some((key) => key in schema) || (schema.type ?? "string") !== "string";
}
