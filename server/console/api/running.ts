import { signal } from "@preact/signals";
import { EventSourceParserStream } from "eventsource-parser/stream";
import type { Chunk, Result } from "#protocol/plugin/context.js";
import { call, Refusal, randomId, request, revision, runPath, unreachable } from "./client.js";
import { canSpareStream, countStream } from "./connections.js";
import type { Run } from "./types.js";

const POLL = 300;

/** The text so far of each run that this page is streaming. */
export const streamed = signal<ReadonlyMap<string, string>>(new Map());

export type NewRun = { input: unknown; agent?: string; conversation?: string; user?: string };

/** Starts a run, and gives its id as soon as the server has taken it. A run that is named is always recorded. */
export async function startRun(run: NewRun): Promise<string> {
  const body = { ...run, runId: randomId() };
  if (!canSpareStream()) return (await call<Result>("runs", { body: { ...body, mode: "queue" } })).runId;
  return new Promise((onRun, onRefusal) => stream("runs", body, onRun).catch(onRefusal));
}

/**
 * Decides a wait or resumes a run, and resolves once `hasBegun` holds of the run's record. From then on the server
 * finishes the run by itself, so the connection is kept only if it can be spared.
 */
export async function continueRun(id: string, action: string, body: object, hasBegun: (run: Run) => boolean) {
  const leave = new AbortController();
  const isSpare = canSpareStream();
  const ending = stream(runPath(id, action), body, () => {}, leave.signal);
  // Somebody else's decision also makes `hasBegun` hold, so the refusal is given one more round to arrive.
  for (let isUnderWay = false; ; ) {
    const result = await Promise.race([ending, new Promise<void>((resolve) => setTimeout(resolve, POLL))]);
    const error = result && !result.ok ? result.error : undefined;
    if (error?.code === "CONFLICT") throw new Refusal(error);
    if (isUnderWay || result?.ok) break;
    isUnderWay = hasBegun(await call<Run>(runPath(id)));
    if (error && !isUnderWay) throw new Refusal(error);
  }
  if (!isSpare) leave.abort();
}

/** `EventSource` can neither post nor send a token. */
async function stream(path: string, body: object, onRun: (id: string) => void, signal = new AbortController().signal) {
  let id = "";
  const uncount = countStream();
  try {
    const response = await request(path, { body: { ...body, mode: "stream" }, signal });
    const events = response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
    for (const reader = events?.getReader(); ; ) {
      const { event, data } = (await reader?.read().catch(unreachable))?.value ?? unreachable();
      if (event === "result") return JSON.parse(data) as Result;
      if (event === "chunk") show(id, textAfter(streamed.peek().get(id) ?? "", JSON.parse(data)));
      if (event !== "run") continue;
      id = JSON.parse(data).runId;
      show(id, "");
      onRun(id);
    }
  } finally {
    uncount();
    show(id, undefined);
    revision.value++;
  }
}

/** What came before a reroute is not the answer. */
function textAfter(before: string, { type, text }: Chunk): string {
  if (type === "reroute") return "";
  return type === "text" ? `${before}${text}`.replace(/^\n+/, "") : before;
}

function show(id: string, text: string | undefined): void {
  const texts = new Map(streamed.peek());
  if (text === undefined) texts.delete(id);
  else texts.set(id, text);
  streamed.value = texts;
}
