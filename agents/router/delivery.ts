import { ConclaveError, type ErrorData, isInterruption } from "../../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import type { Chunk, Reply, Utterance } from "../../protocol/plugin/context.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import type { Awaitable } from "../../protocol/util/awaitable.js";
import type { RouterContext } from "./routes.js";

/** Gets one message answered: by the chosen agent, one that it hands off to, or the fallback if they fail. */
export class Delivery {
  /** The agents called so far, in order. */
  readonly path: string[] = [];
  /** Whether the answer came from the fallback because an agent failed. */
  usedFallback = false;
  private readonly handoffs: { from: string; to: string; note?: string }[] = [];
  /** What the agents that handed off have told the next. */
  private readonly notes: Utterance[] = [];
  /** For each agent in `path`, whether it has streamed text. */
  private readonly hasStreamed: boolean[] = [];

  constructor(
    private readonly input: Json,
    /** Reads the conversation so far, which only an agent that takes over is given. */
    private readonly earlier: () => Awaitable<Utterance[] | undefined>,
    private readonly ctx: RouterContext,
  ) {}

  async to(first: string, history = this.ctx.history): Promise<Json> {
    let reply = await this.call(first, history);
    while (!reply.ok || reply.details.handoff != null) {
      const next = reply.ok ? this.handOff(reply.details.handoff as Json) : this.rescue(reply.error);
      if (this.ctx.streaming) await this.ctx.write({ type: "reroute", agent: next });
      if (this.hasStreamed[this.path.length - 1]) await this.ctx.write("\n\n");
      reply = await this.call(next, await this.history());
    }
    // A reader who has seen another agent's text would otherwise take that for the answer.
    const isUnseen = this.hasStreamed.length > 0 && !this.hasStreamed[this.path.length - 1];
    if (isUnseen && typeof reply.output === "string") await this.ctx.write(reply.output);
    const { details: inner } = reply;
    if (Object.keys(inner).length > 0) this.ctx.setDetails(inner.human === true ? { inner, human: true } : { inner });
    return reply.output;
  }

  private call(agent: string, history: Utterance[] | undefined): Promise<Reply> {
    const turn = this.path.push(agent) - 1;
    const stream = this.ctx.streaming && ((chunk: Chunk) => this.relay(chunk, turn));
    return this.ctx.ask(agent, this.input, { history, takesOver: turn > 0, stream });
  }

  private relay(chunk: Chunk, turn: number): Promise<void> {
    if (chunk.type === "text") this.hasStreamed[turn] = true;
    return this.ctx.write(chunk);
  }

  private async history(): Promise<Utterance[] | undefined> {
    const earlier = await this.earlier();
    return this.notes.length > 0 ? [...(earlier ?? []), ...this.notes] : earlier;
  }

  private handOff(handoff: Json): string {
    const { ctx, path } = this;
    const from = path.at(-1) as string;
    const { to, note, context } = isJsonObject(handoff) ? handoff : ({ to: handoff } as JsonObject);
    if (typeof to !== "string" || !ctx.self.has(to)) {
      const hint = didYouMean(String(to), Object.keys(ctx.config.routes));
      const message = `"${from}" handed off to ${JSON.stringify(to)}, which is not a route of "${ctx.name}"${hint}`;
      return this.rescue({ code: "NOT_FOUND", message });
    }
    if (path.includes(to)) {
      return this.rescue({ code: "HOP_LIMIT", message: `handoffs go in a circle: ${[...path, to].join(" -> ")}` });
    }
    this.handoffs.push({ from, to, note: typeof note === "string" ? note : undefined });
    // `context` holds tools' results, so it stays out of the details, which a client can read.
    const told = [note, context].filter((text) => text && typeof text === "string").join("\n");
    if (told) this.notes.push({ role: "assistant", content: `Note from ${from}, who handed this over: ${told}` });
    ctx.setDetails({ agent: to, by: "handoff", handoffs: this.handoffs });
    return to;
  }

  private rescue(error: ErrorData): string {
    const { ctx, path } = this;
    const { fallback } = ctx.config;
    const stopped = isInterruption(error) || ctx.signal.aborted;
    if (stopped || fallback === undefined || path.includes(fallback)) throw ConclaveError.from(error);
    ctx.log.warn(`"${path.at(-1)}" failed, so "${fallback}" takes the message: ${error.message}`);
    ctx.setDetails({ agent: fallback, by: "fallback", failed: { agent: path.at(-1), error } });
    this.usedFallback = true;
    return fallback;
  }
}
