import { createHash } from "node:crypto";
import type { Json } from "../../protocol/json.js";
import type { Context, Utterance } from "../../protocol/plugin/context.js";
import { asText } from "../loop/text.js";

/** The agent that is handling a conversation, and the label that sent it there. */
export type ActiveRoute = { agent: string; label: string | null };

const MAX_KEPT = 10_000;

/**
 * Remembers the active route of conversations whose history the caller keeps, since a history shows neither a handoff
 * nor a model's choice. The key is a hash of the user and the messages, so only a caller who has the conversation can
 * find its entry.
 */
export class ActiveRoutes {
  private readonly known = new Map<string, ActiveRoute>();

  note(active: ActiveRoute, { user, history = [] }: Context, input: Json, output: Json): void {
    const turn: Utterance[] = [
      { role: "user", content: asText(input) },
      { role: "assistant", content: asText(output) },
    ];
    const key = keyOf(user, [...history, ...turn]);
    this.known.delete(key);
    this.known.set(key, active);
    if (this.known.size > MAX_KEPT) this.known.delete(this.known.keys().next().value as string);
  }

  find({ user, history }: Context): ActiveRoute | undefined {
    return history && this.known.get(keyOf(user, history));
  }
}

function keyOf(user: string | undefined, history: Utterance[]): string {
  const said = history.map(({ content }) => content.trim());
  // A streaming client's last message also holds the paragraphs sent before a tool call or a handoff.
  const ending = said.pop()?.split("\n\n").at(-1)?.trim();
  return createHash("sha256")
    .update(JSON.stringify([user, said, ending]))
    .digest("base64");
}
