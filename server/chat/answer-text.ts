import type { Json } from "../../protocol/json.js";
import type { Chunk } from "../../protocol/plugin/context.js";
import { asText } from "../text.js";

/** Streamed text cannot be taken back, so this notice tells the reader that it was not the answer. */
const TAKEOVER = "\n\n[Another agent takes over.]\n\n";

/** Takes a piece of the reply. `reroute` is present on the notice that another agent takes over. */
export type Say = (text: string, reroute?: { agent: Json | undefined }) => Promise<void> | undefined;

/** Turns a run's chunks and its output into the one running text that a chat client shows. */
export class AnswerText {
  /** The text that the current agent has streamed. */
  private said = "";
  private isRerouted = false;
  private isAfterTool = false;

  constructor(private readonly say: Say) {}

  relay({ type, text, agent }: Chunk): Promise<void> | undefined {
    if (type === "tool-call") this.isAfterTool = true;
    if (type === "reroute" && this.said) {
      this.said = "";
      this.isRerouted = true;
      return this.say(TAKEOVER, { agent });
    }
    const isRoutersGap = this.isRerouted && !this.said && text === "\n\n";
    return type === "text" && typeof text === "string" && !isRoutersGap ? this.add(text) : undefined;
  }

  /** A chat client sees only the stream, so it must hold the answer even if the agent streamed none or part of it. */
  finish(output: Json): void {
    const { said } = this;
    const answer = output === null && said ? "" : asText(output);
    if (!answer.startsWith(said)) {
      if (!said.trimEnd().endsWith(answer.trim())) this.add(`\n\n${answer}`);
    } else if (answer !== said || !said) this.add(answer.slice(said.length));
  }

  private add(text: string): Promise<void> | undefined {
    // The client sees no tool call, so the text on either side of one would run together.
    const gap = this.isAfterTool && this.said && !text.startsWith("\n\n") ? "\n\n" : "";
    this.isAfterTool = false;
    this.said += text;
    return this.say(gap + text);
  }
}
