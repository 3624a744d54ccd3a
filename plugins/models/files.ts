// Puts a message's images and files into a prompt, and takes out those that the model cannot have.
import type {
  APICallError,
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3FilePart,
  LanguageModelV3TextPart,
} from "@ai-sdk/provider";
import type { ModelMessage } from "../../protocol/plugin/model.js";
import { type FilePart, type Part, placeholderOf, textInFile } from "../../protocol/plugin/parts.js";
import type { ModelSettings } from "./settings.js";

type Options = LanguageModelV3CallOptions;
type PromptPart = LanguageModelV3TextPart | LanguageModelV3FilePart;

const REFUSAL_STATUSES: unknown[] = [400, 415, 422];
/** llama.cpp refuses an image with a 500. Such a status has many other causes, so its words must leave no doubt. */
const VAGUE_STATUSES: unknown[] = [404, 500];
const NO_SUCH_INPUT = /(image|audio) input|multi-?modal/i;
const ABOUT_FILES =
  /image|vision|multi-?modal|audio|\bpdf\b|\bfiles?(\b|_)|(media|mime|content)[ _-]?type|content.{0,40}must be a string/i;

/** Refusals rarely say which file they mean, so the kinds that fewest models take are left out first. */
const KINDS_KEPT = [/^image\/(png|jpeg|gif|webp|\*)$|^application\/pdf$/, /^image\/(png|jpeg|gif|webp|\*)$/, /^$/];

/** Many providers take no file in a tool's result, and all take one from the user. So the files follow the results. */
export function withFilesAfterResults(messages: ModelMessage[]): ModelMessage[] {
  if (!messages.some((message) => message.role === "tool" && message.parts)) return messages;
  const moved: Part[] = [];
  return messages.flatMap((message, i): ModelMessage[] => {
    if (message.role !== "tool") return [message];
    const lines = message.parts?.map((part) => {
      const text = plainText(part);
      if (text !== undefined) return text;
      moved.push({ type: "text", text: `From the result of ${message.name}, and not from the user:` }, part);
      return `[${part.type}: see the next message]`;
    });
    const result = lines ? { ...message, content: lines.join("\n") } : message;
    const isLast = messages[i + 1]?.role !== "tool";
    return isLast && moved.length ? [result, { role: "user", content: "", parts: moved.splice(0) }] : [result];
  });
}

export function toPromptParts(parts: Part[]): PromptPart[] {
  return joinTexts(
    parts.map((part): PromptPart => {
      const text = plainText(part);
      if (text !== undefined) return { type: "text", text };
      const { mediaType, name, data, url } = part as FilePart;
      return { type: "file", mediaType, filename: name, data: data ?? new URL(url as string) };
    }),
  );
}

export function hasFiles({ prompt }: Options): boolean {
  return prompt.some(({ role, content }) => role === "user" && content.some(isFile));
}

/** Leaves the files that the settings allow, in the form that this version of the provider interface takes. */
export async function fitFiles(options: Options, model: LanguageModelV3, { files }: ModelSettings): Promise<Options> {
  const fetched = Object.entries((await model.supportedUrls) ?? {});
  // A server on a private network would fetch any address that a customer gives, so it gets URLs only if asked to.
  const mayFetch = (url: URL, mediaType: string) =>
    files === "urls" ||
    fetched.some(([type, patterns]) => {
      const isOfType = mediaType.startsWith(type.replace(/\*.*/, ""));
      return isOfType && patterns.some((pattern) => pattern.test(url.href));
    });
  return mapFiles(options, (file) => {
    const { data, mediaType } = file;
    if (!files || (data instanceof URL && !mayFetch(data, mediaType))) return placeholder(file);
    if ((model.specificationVersion as string) !== "v4") return file;
    const tagged = data instanceof URL ? { type: "url", url: data } : { type: "data", data };
    return { ...file, data: tagged } as unknown as LanguageModelV3FilePart;
  });
}

/**
 * The request to send after one that was refused for its files, or undefined if it was not. Nothing is learnt for later
 * requests: providers refuse one customer's damaged image in much the same words.
 */
export function withFewerFiles(error: unknown, sent: Options): Options | undefined {
  const { name, statusCode, responseBody = "" } = Object(error) as Partial<APICallError>;
  const isRefused = VAGUE_STATUSES.includes(statusCode)
    ? NO_SUCH_INPUT.test(responseBody)
    : REFUSAL_STATUSES.includes(statusCode) && ABOUT_FILES.test(responseBody);
  if (!isRefused && name !== "AI_UnsupportedFunctionalityError") return undefined;
  const types = filesIn(sent).map(({ mediaType }) => mediaType);
  const kept = KINDS_KEPT.find((kind) => types.some((type) => !kind.test(type)));
  return kept && mapFiles(sent, (file) => (kept.test(file.mediaType) ? file : placeholder(file)));
}

/** A text file goes to every model as text, since few providers take one as a file. */
function plainText(part: Part): string | undefined {
  if (part.type === "text") return part.text;
  const text = textInFile(part);
  return text === undefined
    ? undefined
    : `[file ${JSON.stringify(part.name ?? part.mediaType)}]\n${text}\n[end of file]`;
}

function placeholder({ mediaType, filename: name }: LanguageModelV3FilePart): PromptPart {
  return {
    type: "text",
    text: placeholderOf({ type: mediaType.startsWith("image/") ? "image" : "file", mediaType, name }),
  };
}

function isFile(part: PromptPart): part is LanguageModelV3FilePart {
  return part.type === "file";
}

function filesIn({ prompt }: Options): LanguageModelV3FilePart[] {
  return prompt.flatMap(({ role, content }) => (role === "user" ? content.filter(isFile) : []));
}

function mapFiles(options: Options, change: (file: LanguageModelV3FilePart) => PromptPart): Options {
  const prompt = options.prompt.map((message) => {
    if (message.role !== "user") return message;
    return {
      ...message,
      content: joinTexts(message.content.map((part) => (part.type === "file" ? change(part) : part))),
    };
  });
  return { ...options, prompt };
}

/** A server that takes no files often takes no list of parts either, and providers refuse an empty text. */
function joinTexts(parts: PromptPart[]): PromptPart[] {
  const joined: PromptPart[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if (part.type === "text" && last?.type === "text")
      joined[joined.length - 1] = { ...last, text: `${last.text}\n${part.text}` };
    else if (part.type !== "text" || part.text || parts.length === 1) joined.push(part);
  }
  return joined;
}
