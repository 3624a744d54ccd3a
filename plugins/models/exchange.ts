import type { LanguageModelV3, LanguageModelV3CallOptions } from "@ai-sdk/provider";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { ModelReply, ModelRequest } from "../../protocol/plugin/model.js";
import { Dialect } from "./dialect.js";
import { assertComplete, hasMalformedCall, isFinished, type ModelIdentity } from "./failures.js";
import { fitFiles, hasFiles, withFewerFiles } from "./files.js";
import { type Delta, type Generated, generateStreaming } from "./generate.js";
import { InlineParts } from "./inline.js";
import { toCallOptions, toReply } from "./prompt.js";
import { PROMPT_QUIRKS } from "./prompt-quirks.js";
import { maxReplySize } from "./reply-size.js";
import { withRetries } from "./retries.js";
import type { ModelSettings } from "./settings.js";
import { markThinking } from "./signed-thinking.js";
import type { TruncationCheck } from "./truncation.js";
import { charge, countTokens, RunningCount, type Tokens } from "./usage.js";

type ModelContext = Context<ModelSettings>;

/** What a provider knows of its own server. */
export interface ServerTraits {
  /** Adapts to a refused request. Returns true if the request is worth sending again. */
  adapt?(error: unknown): boolean;
  /** It is set once the server is known to cut long prompts silently. */
  truncation?: TruncationCheck;
}

/** A language model, and what its replies and refusals have taught about it. */
export class ChatModel {
  readonly dialect: Dialect<LanguageModelV3CallOptions>;
  readonly inline: InlineParts;
  hasWarnedOfUsage = false;

  constructor(
    readonly language: LanguageModelV3,
    readonly server: ServerTraits,
    { config, log }: Pick<ModelContext, "config" | "log">,
  ) {
    this.dialect = new Dialect(PROMPT_QUIRKS, (message) => log.warn(message));
    this.inline = new InlineParts(language.modelId, config.reasoningTags);
  }
}

/** What was wrong with a reply that the model finished, but that is no answer. */
type NonAnswer = "was empty" | "held a malformed tool call";

/** One request to a model, with all its attempts. */
export class Exchange {
  /** The number of chunks that the caller has been sent. */
  chunks = 0;
  private readonly identity: ModelIdentity;
  /** The count of the stream that is under way. */
  private running: RunningCount | undefined;

  constructor(
    private readonly model: ChatModel,
    private readonly request: ModelRequest,
    private readonly ctx: ModelContext,
  ) {
    this.identity = { plugin: ctx.name, modelId: model.language.modelId };
    // A cancelled call is answered at once, so its tokens cannot wait until the stream has closed.
    if (ctx.streaming) ctx.onAbort(() => this.settleUsage());
  }

  async answer(): Promise<ModelReply> {
    const { request, ctx } = this;
    let reply = await this.ask(request);
    if (typeof reply === "string") {
      ctx.log.debug(`the reply ${reply}; asking once more`);
      // The same prompt tends to get the same reply.
      const content = `Your last reply ${reply}. Please reply again.`;
      reply = await this.ask({ ...request, messages: [...request.messages, { role: "user", content }] });
    }
    if (typeof reply !== "string") return reply;
    const message = `model "${ctx.name}" gave no answer, though it was asked twice: its reply ${reply}`;
    throw new ConclaveError("INVALID_OUTPUT", message);
  }

  private async ask(request: ModelRequest): Promise<ModelReply | NonAnswer> {
    const { model, ctx } = this;
    const before = this.chunks;
    const whole = toCallOptions(request, ctx.config, model.language.provider);
    whole.abortSignal = ctx.signal;
    let options = model.dialect.amend(hasFiles(whole) ? await fitFiles(whole, model.language, ctx.config) : whole);
    const adapt = (error: unknown) => {
      const amended = model.dialect.learn(error, options) ?? this.withoutRefusedFiles(error, options);
      options = amended ?? options;
      return Boolean(amended ?? model.server.adapt?.(error));
    };
    const mayRepeat = () => this.chunks === before;
    return await withRetries({ attempt: () => this.attempt(options), adapt, mayRepeat }, this.identity, ctx);
  }

  private withoutRefusedFiles(error: unknown, sent: LanguageModelV3CallOptions) {
    const amended = withFewerFiles(error, sent);
    if (amended)
      this.ctx.log.warn(`the model gets placeholders for files that it refused: ${(error as Error).message}`);
    return amended;
  }

  private async attempt(options: LanguageModelV3CallOptions): Promise<ModelReply | NonAnswer> {
    const { model, ctx } = this;
    const tools = this.request.tools ?? [];
    const filter = ctx.streaming ? model.inline.filter(tools, ctx.user !== undefined) : undefined;
    const isLive = filter && (model.server.truncation?.allowsStreaming(options) ?? true);
    const generated: Generated = await (isLive
      ? this.stream(options, (delta) => this.write(filter.push(delta)))
      : model.language.doGenerate(options));

    // An abort has already charged a stream.
    if (isLive) ctx.signal.throwIfAborted();
    const tokens = countTokens(generated.usage);
    // A whole reply is charged only what the provider reports, as it is without streaming.
    if (isFinished(generated)) this.running = undefined;
    this.settleUsage(tokens);
    if (tokens?.input) model.server.truncation?.assertWhole(options, tokens.input, ctx.name);
    if (hasMalformedCall(generated)) return "held a malformed tool call";
    assertComplete(generated, this.identity);
    if (!tokens && !model.hasWarnedOfUsage) {
      model.hasWarnedOfUsage = true;
      ctx.log.warn("the provider reports no usage, so budgets for tokens and cost cannot count it");
    }

    const content = model.inline.separate(generated.content, tools);
    if (!content) return "held a malformed tool call";
    markThinking(content, options);
    const reply = toReply(content);
    if (!reply.toolCalls && !reply.text.trim()) return "was empty";
    if (isLive) await this.write(filter.end());
    else if (filter && reply.text) await this.write([{ type: "text", text: reply.text }]);
    return reply;
  }

  private async stream(options: LanguageModelV3CallOptions, write: (delta: Delta) => Promise<void>) {
    const running = new RunningCount();
    this.running = running;
    try {
      return await generateStreaming(this.model.language, options, write, running, maxReplySize(this.ctx.config));
    } catch (error) {
      this.settleUsage();
      throw error;
    }
  }

  private async write(deltas: Delta[]): Promise<void> {
    for (const delta of deltas) {
      this.chunks++;
      await this.ctx.write(delta);
    }
  }

  /** Charges an attempt once: the provider's final count, or else what its stream is known to have used. */
  private settleUsage(final?: Tokens): void {
    const tokens = final ?? this.running?.tokens;
    this.running = undefined;
    if (tokens) charge(tokens, this.ctx.config.prices, this.ctx);
  }
}
