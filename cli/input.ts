import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { whyUnreadable } from "../config/unreadable.js";
import { ConclaveError } from "../protocol/errors.js";
import { parseJson } from "../protocol/json.js";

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

async function read<T>(file: string, parse: (text: string) => T, as = ""): Promise<T> {
  try {
    const bytes = await buffer(file === "-" ? process.stdin : createReadStream(file));
    return parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    const name = file === "-" ? "standard input" : file;
    throw new ConclaveError("INVALID_INPUT", `cannot read ${name}${as}: ${whyUnreadable(error)}`);
  }
}
