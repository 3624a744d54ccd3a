import type { ElicitRequestFormParams } from "@modelcontextprotocol/server";
import { isJsonObject, type Json, type JsonObject } from "../protocol/json.js";
import type { Question } from "../protocol/plugin/waits.js";

type Form = ElicitRequestFormParams["requestedSchema"];
type Field = Form["properties"][string];

/** The only field of a form whose question does not ask for an object. */
const FIELD = "answer";
/** The keywords that MCP allows for each type. The run checks the others when it gets the answer. */
const KEYWORDS = new Map<Json | undefined, string[]>([
  ["string", ["enum", "minLength", "maxLength"]],
  ["number", ["minimum", "maximum"]],
  ["integer", ["minimum", "maximum"]],
  ["boolean", []],
]);

/** A question as a form for an MCP client. A form is flat, so there is none for a list or a nested object. */
export function formFor({ schema = {} }: Question): Form | undefined {
  if (schema.type === "array") return undefined;
  if (schema.type !== "object") {
    return { type: "object", properties: { [FIELD]: fieldFor(schema) ?? { type: "string" } }, required: [FIELD] };
  }
  const declared = Object.entries(isJsonObject(schema.properties) ? schema.properties : {});
  const fields = declared.map(([name, each]) => [name, fieldFor(each)] as const);
  if (fields.length === 0 || fields.some(([, field]) => !field)) return undefined;
  const properties = Object.fromEntries(fields) as Form["properties"];
  return { type: "object", properties, required: schema.required as string[] | undefined };
}

/** The answer in what the user entered in a question's form. */
export function answerIn(content: JsonObject, { schema }: Question): Json | undefined {
  return schema?.type === "object" ? content : content[FIELD];
}

function fieldFor(schema: Json): Field | undefined {
  const own = isJsonObject(schema) && KEYWORDS.get(schema.type);
  if (!own) return undefined;
  const kept = ["type", "title", "description", "default", ...own].filter((keyword) => keyword in schema);
  return Object.fromEntries(kept.map((keyword) => [keyword, schema[keyword]])) as Field;
}
