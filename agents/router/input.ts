import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import { isMultipart, textOf as textOfParts } from "../../protocol/plugin/parts.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { type Message, readMessage } from "./mail/message.js";

/** The message in a router's input. `text` is as it came, without its subject. */
export function messageOf(input: Json, field: string): Message & { text: string } {
  const subject = isJsonObject(input) && field.toLowerCase() !== "subject" ? fieldOf(input, "subject") : undefined;
  const hasSubject = typeof subject === "string" && subject.trim() !== "";
  // A mail may have nothing but its subject.
  const text = hasSubject && fieldOf(input as JsonObject, field) === null ? "" : textOf(input, field);
  const { unquoted, written, withContext, forwards } = readMessage(text, hasSubject ? subject : "");
  return { text, unquoted, written, withContext, forwards };
}

function textOf(input: Json, field: string): string {
  if (typeof input === "string") return input;
  if (typeof input === "number") return String(input);
  if (isMultipart(input)) return textOfParts(input);
  const fields = isJsonObject(input) ? input : {};
  const text = fieldOf(fields, field);
  if (typeof text === "string" || typeof text === "number") return String(text);
  // A debate sends this shape to its members in later rounds, and to its judge.
  if (text === undefined && fields.question != null) return textOf(fields.question, field);
  const hint = text === undefined ? didYouMean(field, Object.keys(fields)) : "";
  throw new ConclaveError(
    "INVALID_INPUT",
    `a router takes text, or an object with text in "${field}" (its "field" setting)${hint}`,
  );
}

/** A field's name may be in any letter case. */
function fieldOf(fields: JsonObject, name: string): Json | undefined {
  if (Object.hasOwn(fields, name)) return fields[name];
  return Object.entries(fields).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}
