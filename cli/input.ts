import { createReadStream } from "node:fs";
import { text } from "node:stream/consumers";
import { ConclaveError } from "../protocol/errors.js";

/** A run's input: the text given, the JSON in a file (`-` is stdin), or the text that is piped in. */
export async function readInput(given: string | undefined, file: string | undefined): Promise<unknown> {
  if (given !== undefined && file !== undefined)
    throw new ConclaveError("INVALID_INPUT", "give TEXT or --input, not both");
  if (given !== undefined) return given;
  if (file === undefined) {
    const piped = process.stdin.isTTY ? "" : (await text(process.stdin)).replace(/\r?\n$/, "");
    if (!piped)
      throw new ConclaveError("INVALID_INPUT", "there is no input: give TEXT, --input FILE.json, or pipe text in");
    return piped;
  }
  try {
    return JSON.parse(await text(file === "-" ? process.stdin : createReadStream(file)));
  } catch (error) {
    throw new ConclaveError("INVALID_INPUT", `cannot read ${file} as JSON: ${(error as Error).message}`);
  }
}
