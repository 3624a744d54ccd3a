import { z } from "zod";
import { ConclaveError } from "../protocol/errors.js";
import type { Utterance } from "../protocol/plugin/context.js";
import { type Content, checkParts, contentOf, type FilePart, filePart, type Part } from "../protocol/plugin/parts.js";

const ChatPart = z.object({
  type: z.string(),
  text: z.string().optional(),
  image_url: z.object({ url: z.string() }).optional(),
  file: z.object({ filename: z.string().optional(), file_data: z.string().optional() }).optional(),
  input_audio: z.object({ data: z.string(), format: z.string() }).optional(),
});

export const ChatMessage = z.object({
  role: z.enum(["system", "developer", "user", "assistant", "tool", "function"]),
  content: z.union([z.string(), z.array(ChatPart)]).nullish(),
});
type ChatMessage = z.infer<typeof ChatMessage>;

const DATA_URL = /^data:([^;,]+)[^,]{0,200};base64,/i;

/** System messages are left out: an agent's instructions come from its config, and never from a client. */
export function readMessages(messages: ChatMessage[]): { last: Content; history: Utterance[] | undefined } {
  const spoken = messages.flatMap(({ role, content }): Utterance[] =>
    role === "user" || role === "assistant" ? [{ role, ...readContent(content) }] : [],
  );
  const last = spoken.pop();
  if (last?.role !== "user") throw refusal("the last must be the user's");
  const history = spoken.filter(({ content }) => content);
  return { last, history: history.length ? history : undefined };
}

function readContent(content: ChatMessage["content"]): Content {
  if (!Array.isArray(content)) return { content: content ?? "" };
  const parts = content.flatMap(readPart);
  checkParts(parts);
  return parts.length ? contentOf({ parts }) : { content: "" };
}

function readPart({ type, text, image_url: image, file, input_audio: audio }: z.infer<typeof ChatPart>): Part[] {
  if (type === "text" || type === "refusal") return text === undefined ? [] : [{ type: "text", text }];
  if (type === "image_url" && image) return [readImage(image.url)];
  if (type === "input_audio" && audio) return [filePart(audio.data, `audio/${audio.format}`)];
  if (type !== "file") throw refusal(`agents take text, image_url, input_audio and file parts, and not this "${type}"`);
  const part = fromDataUrl(file?.file_data ?? "", file?.filename);
  if (!part) throw refusal("a file needs file_data, as a data: URL in base64");
  return [part];
}

function readImage(url: string): FilePart {
  const part = /^https?:/i.test(url) ? { type: "image" as const, mediaType: "image/*", url } : fromDataUrl(url);
  if (!part) throw refusal('an "image_url" must be an HTTP URL, or a data: URL in base64');
  return part;
}

function fromDataUrl(url: string, name?: string): FilePart | undefined {
  const [head, mediaType] = DATA_URL.exec(url) ?? [];
  return head && mediaType ? filePart(url.slice(head.length), mediaType, name) : undefined;
}

function refusal(problem: string): ConclaveError {
  return new ConclaveError("INVALID_INPUT", `messages: ${problem}`);
}
