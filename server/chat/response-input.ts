import { z } from "zod";
import type { RunRecord } from "../../index.js";
import { runOf } from "../../orchestrator/runs/waits/ledger.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import { contentOf, type Part } from "../../protocol/plugin/parts.js";
import { askAgain } from "../../protocol/plugin/waits.js";
import type { Gateway } from "../gateway.js";
import type { Caller } from "../identity/caller.js";
import { asText } from "../text.js";
import { badMessages, contentFrom, fileFrom } from "./parts.js";

const text = z.string().nullish();
const InputPart = z.object({
  type: z.string(),
  text,
  image_url: text,
  file_url: text,
  file_data: text,
  filename: text,
});
const Item = z.object({
  type: text,
  id: text,
  role: text,
  content: z.union([z.string(), z.array(InputPart)]).nullish(),
});
type Item = z.infer<typeof Item>;

/** Each reference costs a read of the store, so their number is bounded. */
export const ResponseInput = z.union([z.string(), z.array(Item).min(1).max(2000)]);

/** The id of a response, or of its one message, is its run's id in a form that clients take. */
export const idOf = (kind: "resp" | "msg", runId: string): string =>
  `${kind}_${Buffer.from(runId).toString("base64url")}`;

/** The messages that a request stands for: those of the response that it follows, then its own. */
export async function readInput(
  gateway: Gateway,
  caller: Caller,
  input: z.infer<typeof ResponseInput>,
  previous: string | null | undefined,
): Promise<Utterance[]> {
  const find = (id: string) =>
    gateway.record(Buffer.from(id.replace(/^[a-z]+_/, ""), "base64url").toString(), caller).catch((error) => {
      if (error.code !== "NOT_FOUND") throw error;
      const fix = "unless this server records its runs, send the messages themselves, as with store: false";
      throw new ConclaveError("NOT_FOUND", `there is no response or item "${id}"; ${fix}`);
    });
  const replyOf = async (record: RunRecord): Promise<Utterance> => ({
    role: "assistant",
    content: await replyTo(gateway, caller, record),
  });
  const read = async (item: Item): Promise<Utterance[]> => {
    const { type, id, role, content } = item;
    if (id && (type === "item_reference" || (!type && !role))) return [await replyOf(await find(id))];
    // System messages are left out: an agent's instructions come from its config, and never from a client.
    if (role !== "user" && role !== "assistant") return [];
    return [
      { role, ...(Array.isArray(content) ? contentFrom(content.flatMap(readPart)) : { content: content ?? "" }) },
    ];
  };

  const items: Item[] = typeof input === "string" ? [{ role: "user", content: input }] : input;
  const own = (await Promise.all(items.map(read))).flat();
  if (!previous) return own;
  const record = await find(previous);
  return [...(record.history ?? []), { role: "user", ...contentOf(record.input) }, await replyOf(record), ...own];
}

/** What a message was answered with. A run that asked questions has gone on since, and its record has only its end. */
async function replyTo(gateway: Gateway, caller: Caller, record: RunRecord): Promise<string> {
  const { id, answers } = record;
  if (answers?.problem) return askAgain(answers.text, answers.problem);
  const run = answers ? await gateway.record(runOf(answers.id), caller) : record;
  const waits = run.decided === undefined ? [] : await gateway.app.runs.waitsOf(run.id);
  const questions = waits
    .flatMap((wait) => (wait.kind === "question" && wait.to === "user" ? wait : []))
    .sort((a, b) => (a.decision?.at ?? Number.MAX_VALUE) - (b.decision?.at ?? Number.MAX_VALUE));
  const next = questions[questions.findIndex((question) => question.id === answers?.id) + 1];
  if (next) return next.text;
  if (run.result?.ok) return asText(run.result.output);
  if (run.result?.error.code === "PAUSED") return gateway.pausedReply(run.result);
  throw badMessages(`${idOf("resp", id)} has no answer to go on from`);
}

function readPart({
  type,
  text,
  image_url: image,
  file_url: url,
  file_data: data,
  filename,
}: z.infer<typeof InputPart>): Part[] {
  if (type === "input_text" || type === "output_text" || type === "refusal")
    return text ? [{ type: "text", text }] : [];
  if (type === "input_image") return [fileFrom(image ?? "", '"image_url"', "image/*")];
  if (type === "input_file")
    return [fileFrom(data ?? url ?? "", '"file_data"', "application/pdf", filename ?? undefined)];
  throw badMessages(`agents take input_text, input_image and input_file parts, and not this "${type}"`);
}
