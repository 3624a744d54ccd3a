import { z } from "zod";
import type { Utterance } from "../../protocol/plugin/context.js";
import { filePart, type Part } from "../../protocol/plugin/parts.js";
import { badMessages, contentFrom, fileFrom } from "./parts.js";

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

/** System messages are left out: an agent's instructions come from its config, and never from a client. */
export function readMessages(messages: ChatMessage[]): Utterance[] {
  return messages.flatMap(({ role, content }): Utterance[] => {
    if (role !== "user" && role !== "assistant") return [];
    return [
      { role, ...(Array.isArray(content) ? contentFrom(content.flatMap(readPart)) : { content: content ?? "" }) },
    ];
  });
}

function readPart({ type, text, image_url: image, file, input_audio: audio }: z.infer<typeof ChatPart>): Part[] {
  if (type === "text" || type === "refusal") return text === undefined ? [] : [{ type: "text", text }];
  if (type === "image_url" && image) return [fileFrom(image.url, 'an "image_url"', "image/*")];
  if (type === "input_audio" && audio) return [filePart(audio.data, `audio/${audio.format}`)];
  if (type !== "file")
    throw badMessages(`agents take text, image_url, input_audio and file parts, and not this "${type}"`);
  if (!/^data:/i.test(file?.file_data ?? "")) throw badMessages("a file needs file_data, as a data: URL in base64");
  return [fileFrom(file?.file_data ?? "", "file_data", "application/pdf", file?.filename)];
}
