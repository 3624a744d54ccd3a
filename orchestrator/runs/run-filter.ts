import type { Json } from "../../protocol/json.js";
import { isFilePart } from "../../protocol/plugin/parts.js";
import type { RunRecord, RunStatus } from "./records.js";
import { routeOf } from "./route.js";

/** What runs can be found by. A run must pass all that are given. */
export interface RunFilter {
  status?: RunStatus;
  /** Only the runs that were sent to one of these agents. */
  agents?: string[];
  user?: string;
  conversation?: string;
  /** Only the runs that have a conversation. */
  inConversation?: true;
  /** The agent that a router gave the message to. */
  answeredBy?: string;
  /** The router's step that decided, such as `classifier` or `fallback`. */
  decidedBy?: string;
  label?: string;
  /** Started at or after this time, in milliseconds since the epoch. */
  since?: number;
  /** Started before this time. */
  until?: number;
  /** Words that the input must all hold, in any order and any case. */
  words?: string;
}

/** The characters of an input whose words can be searched for. */
const SEARCHED = 4000;
/** In scripts that put no spaces between words, each character counts as one. */
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}";
const WORD = new RegExp(`[${UNSPACED}]|[[\\p{L}\\p{N}\\p{M}]--[${UNSPACED}]]+`, "gv");

function wordsOf(text: string): string[] {
  const start = text.slice(0, SEARCHED);
  // Matching by Unicode's properties takes several times as long.
  if (!/[^\0-\x7f]/.test(start)) return start.toLowerCase().match(/[a-z\d]+/g) ?? [];
  return start.normalize("NFKC").toLowerCase().match(WORD) ?? [];
}

function textOf(value: Json): string {
  if (typeof value !== "object") return String(value);
  // A file's base64 would leave no room for the words that follow it.
  if (isFilePart(value)) return value.name ?? "";
  let text = "";
  for (const each of Object.values(value ?? {})) {
    if (text.length > SEARCHED) break;
    text += `${textOf(each)} `;
  }
  return text;
}

function fieldTerms(fields: Record<string, string | true | null | undefined>): string[] {
  const terms: string[] = [];
  for (const name in fields) if (fields[name] != null) terms.push(`${name}=${fields[name]}`);
  return terms;
}

/** A run's terms: `field=value` for each field, and the words of its input. */
export function termsOf(run: RunRecord, withWords = true): string[] {
  const { status, agent, conversation, input } = run;
  const route = routeOf(run);
  const fields = fieldTerms({
    status: stored(status),
    agent,
    inConversation: conversation !== undefined || undefined,
    answeredBy: route?.agent,
    decidedBy: route?.by,
    label: route?.label,
  });
  return withWords ? fields.concat(wordsOf(textOf(input))) : fields;
}

/** The terms that a filter asks for: a run must have one of each group. */
export function groupsOf(filter: RunFilter): string[][] {
  const { status, agents, inConversation, answeredBy, decidedBy, label, words = "" } = filter;
  const fields = fieldTerms({ answeredBy, label, decidedBy, status: status && stored(status), inConversation });
  const groups = [...new Set(wordsOf(words)), ...fields].map((term) => [term]);
  return agents ? [...groups, agents.map((agent) => `agent=${agent}`)] : groups;
}

export function matcher(filter: RunFilter): (run: RunRecord) => boolean {
  const { status, user, conversation, since = -Infinity, until = Infinity, words } = filter;
  const groups = groupsOf(filter);
  return (run) => {
    if (run.status !== (status ?? run.status) || run.startedAt < since || run.startedAt >= until) return false;
    if (run.user !== (user ?? run.user) || run.conversation !== (conversation ?? run.conversation)) return false;
    const terms = termsOf(run, Boolean(words));
    return groups.every((group) => group.some((term) => terms.includes(term)));
  };
}

const stored = (status: RunStatus): RunStatus => (status === "interrupted" ? "running" : status);
