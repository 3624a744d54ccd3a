import type { Call } from "../../../protocol/call/call.js";
import type { Json, JsonObject } from "../../../protocol/json.js";
import type { JournalMode, Outcome } from "../../../protocol/wire/step.js";
import { digest } from "./keys.js";
import type { Recording } from "./recording.js";
import { decisionOutcome, type Reporter } from "./reporter.js";
import { inputText } from "./steps.js";

/** The journal, as its decisions see it. */
export interface DecisionsHost {
  readonly mode: JournalMode;
  readonly recording?: Recording;
  readonly reporter?: Reporter;
  /** Reads what earlier attempts have stored. A first attempt has nothing to wait for. */
  load(): Promise<void> | undefined;
  keyOf(call: Call): string;
  keep(outcome: Outcome): void;
}

/** The values that a run's plugins have chosen or read from outside it, which each later try must see too. */
export class Decisions {
  private readonly values = new Map<string, Json>();

  constructor(private readonly journal: DecisionsHost) {}

  /** What an earlier try of this call chose. A replay chooses again. */
  async find(call: Call, name: string): Promise<Json | undefined> {
    const { journal, values } = this;
    const loading = journal.load();
    if (loading) await loading;
    const value = values.size && journal.mode !== "replay" ? values.get(this.keyOf(call, name)) : undefined;
    return value === undefined ? value : structuredClone(value);
  }

  /** What a call reads from outside its run. It is stored with the next step, for a resume and a replay to see too. */
  async observe<T>(call: Call, name: string, read: () => Promise<T>): Promise<T | undefined> {
    await this.journal.load();
    const earlier = this.values.get(this.keyOf(call, name));
    if (earlier !== undefined || this.journal.mode === "replay") return earlier as T | undefined;
    const value = await read();
    this.note(call, name, value as Json, false);
    return value;
  }

  /** If it `isUrgent`, this gives the value that stands, once a kill can no longer lose it. */
  note(call: Call, name: string, value: Json, isUrgent: boolean): Promise<Json> | undefined {
    const { journal, values } = this;
    const { recording, reporter } = journal;
    const key = this.keyOf(call, name);
    // A try that has timed out may still finish choosing, after the next has acted on its own choice.
    if (call.settled && values.has(key)) return undefined;
    values.set(key, value);
    if (reporter) journal.keep(decisionOutcome(journal.keyOf(call), key, value));
    if (!isUrgent) return void recording?.noteDecision(key, value);
    const stored = recording ? recording.writeDecision(key, value, call) : reporter?.flush().then(() => value);
    return stored?.then((standing) => {
      values.set(key, standing);
      return structuredClone(standing);
    });
  }

  /** Takes those of an earlier attempt, or of another process. */
  adopt(decisions: JsonObject = {}): void {
    for (const [key, value] of Object.entries(decisions)) this.values.set(key, value);
  }

  /** Middleware may try its plugin again with another input, which is then another decision. */
  keyOf(call: Call, name: string): string {
    return `${this.journal.keyOf(call)} ${call.request.layer ? digest(inputText(call)) : ""} ${name}`;
  }
}
