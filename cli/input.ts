import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { buffer } from "node:stream/consumers";
import { whyUnreadable } from "../config/unreadable.js";
import { ConclaveError } from "../protocol/errors.js";
import { parseJson } from "../protocol/json.js";
import { filePart, type Multipart, type Part, textInFile } from "../protocol/plugin/parts.js";

/** In base64, a file of this size leaves room for a conversation within the default `limits.payload`. */
const MAX_ATTACHMENT = 20 * 2 ** 20;

/** A run's input: the text given, the JSON in a file (`-` is stdin), or the text that is piped in. */
export async function readInput(given: string | undefined, file: string | undefined): Promise<unknown> {
  if (given !== undefined && file !== undefined)
    throw new ConclaveError("INVALID_INPUT", "give TEXT or --input, not both");
  if (given !== undefined) return given;
  if (file !== undefined) return read(file, parseJson, " as JSON");
  const piped = process.stdin.isTTY ? "" : await read("-", (text) => text.replace(/\r?\n$/, ""));
  if (!piped)
    throw new ConclaveError("INVALID_INPUT", "there is no input: give TEXT, --input FILE.json, or pipe text in");
  return piped;
}

/** A message of the text, if there is any, and these files. A file's name gives its media type. */
export async function readMessage(text: string | undefined, files: string[]): Promise<Multipart> {
  const { default: mime } = await import("mime");
  const parts: Part[] = text ? [{ type: "text", text }] : [];
  for (const file of files) {
    const bytes = await readAttachment(file);
    // Source code and logs have names that say nothing, or the wrong thing: ".ts" is registered for video.
    const named = mime.getType(file) ?? "application/octet-stream";
    const part = filePart(bytes, named, basename(file));
    const isPlain =
      named !== "application/pdf" && textInFile(part) === undefined && isUtf8(bytes) && !bytes.includes(0);
    parts.push(isPlain ? filePart(bytes, "text/plain", part.name) : part);
  }
  return { parts };
}

async function readAttachment(file: string): Promise<Buffer> {
  const refuse = (why: string) => new ConclaveError("INVALID_INPUT", `cannot attach ${file}: ${why}`);
  // Reading stops just past the limit, so a huge file is refused at once.
  const bytes = await buffer(createReadStream(file, { end: MAX_ATTACHMENT })).catch((error) => {
    throw refuse(whyUnreadable(error));
  });
  if (bytes.length === 0) throw refuse("it is empty");
  if (bytes.length > MAX_ATTACHMENT) throw refuse(`it is larger than ${MAX_ATTACHMENT / 2 ** 20} MB`);
  return bytes;
}

async function read<T>(file: string, parse: (text: string) => T, as = ""): Promise<T> {
  try {
    const bytes = await buffer(file === "-" ? process.stdin : createReadStream(file));
    return parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    const name = file === "-" ? "standard input" : file;
    throw new ConclaveError("INVALID_INPUT", `cannot read ${name}${as}: ${whyUnreadable(error)}`);
  }
}
