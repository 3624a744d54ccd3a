import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit, type YAMLSeq } from "yaml";
import { isLongInteger } from "../../protocol/json.js";
import { spellings } from "./columns.js";
import { listRows } from "./list.js";
import type { Lines, Row } from "./types.js";
import { wholeText } from "./whole.js";

/** The parser takes about a second for each megabyte. */
const MAX_YAML = 16 * 2 ** 20;

/** Rasa's marks for an entity: `[Paris](city)`, `[Paris]{"entity": "city"}` and `[Paris][{...}, {...}]`. */
const ENTITY = /\[([^[\]]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\{[^[\]]*\])/g;

type LineOf = (node: unknown) => number;

export async function yamlRows(lines: Lines, columns: string[]): Promise<Row[]> {
  const lineCounter = new LineCounter();
  const document = parseDocument(await wholeText(lines, MAX_YAML), { lineCounter, merge: true });
  const [error] = document.errors;
  if (error?.code === "MULTIPLE_DOCS") throw new Error("it holds several YAML documents; make them one list");
  if (error) throw new Error(`it is not valid YAML (${error.message.split(":\n")[0]})`);
  const lineOf: LineOf = (node) => lineCounter.linePos((isNode(node) && node.range?.[0]) || 0).line;

  const nlu = document.get("nlu");
  if (isSeq(nlu)) return rasaRows(nlu, columns, lineOf);
  visit(document, {
    Scalar(_, node) {
      // An id such as 007, or one with many digits, would be changed by reading it as a number.
      const { value, source = "" } = node;
      if (typeof value === "number" && (isLongInteger(source) || /^0\d+$/.test(source))) node.value = source;
    },
  });
  // Going through JSON gives each use of an alias its own copy.
  return listRows(JSON.parse(JSON.stringify(document.toJS())), columns, (key) => {
    const list = key === undefined ? document.contents : document.get(key);
    return isSeq(list) ? list.items.map(lineOf) : [];
  });
}

/** Each example of an intent is a row of `text` and `label`. Synonyms, patterns and lookup tables are no examples. */
function rasaRows(nlu: YAMLSeq, columns: string[], lineOf: LineOf): Row[] {
  const labelColumn = spellings("intent", columns)[0] ?? "label";
  const found: { line: number; text: string; label: string }[] = [];
  for (const item of nlu.items.filter(isMap)) {
    const [intent, examples]: unknown[] = [item.get("intent", true), item.get("examples", true)];
    if (!isScalar(intent)) continue;
    const add = (text: unknown, line: number): void => {
      const plain = String(text ?? "")
        .replace(ENTITY, "$1")
        .trim();
      if (plain) found.push({ line, text: plain, label: intent.source ?? "" });
    };
    if (isSeq(examples)) {
      for (const each of examples.items) add(isMap(each) ? each.get("text") : each, lineOf(each));
    } else if (isScalar(examples)) {
      for (const [i, text] of String(examples.value ?? "")
        .split("\n")
        .entries()) {
        if (text.trimStart().startsWith("-")) add(text.trimStart().slice(1), lineOf(examples) + 1 + i);
      }
    }
  }
  const items = found.map(({ text, label }) => ({ text, [labelColumn]: label }));
  return listRows(items, columns, () => found.map(({ line }) => line));
}
