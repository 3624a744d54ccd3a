import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  type Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import type { JsonObject } from "../protocol/json.js";
import type { Result } from "../protocol/plugin/context.js";
import { type Question, questionReply, questionToUser } from "../protocol/plugin/waits.js";
import { LONGEST_TIMER } from "../protocol/settings/schemas.js";
import { check } from "./endpoint.js";
import type { Answers } from "./mcp-answers.js";
import { answerIn, formFor } from "./mcp-forms.js";

/** The argument by which a model passes on the user's answer, if the client shows no forms. */
export const ANSWER = "conclave_answer";
export const ANSWER_SCHEMA = {
  type: "object",
  description: "Only for answering a question, when a result of this tool says so",
  properties: { question: { type: "string" }, value: { type: "string", description: "Text, or else JSON" } },
  required: ["question", "value"],
};
// A model that must fill in every argument sends null or empty text.
const Given = z.object({ [ANSWER]: z.object({ question: z.string().nullish(), value: z.unknown() }).nullish() });

/** The TypeScript SDK's client fails a call after ten forms, so later questions are put to the model. */
const MAX_FORMS = 8;
/** A 2026 client sends this back with a form. It grants nothing, since `Answers` checks whose question it names. */
const STATE = /^(\d+) (.+)$/s;

type McpRequest = ServerContext["mcpReq"];

/** Only a 2026 client says in each request what it can do. */
function declaredIn({ envelope = {} }: McpRequest): ClientCapabilities | undefined {
  return (envelope as Record<string, ClientCapabilities>)[CLIENT_CAPABILITIES_META_KEY];
}

/** Tells a model how to answer. Without this it would call the tool afresh, and start a second run. */
export function howToAnswer({ id, schema }: Question): string {
  const answer = JSON.stringify({ question: id, value: "<their answer>" });
  const fit = schema ? ` The value must fit ${JSON.stringify(schema)}.` : "";
  return `Ask the user this. Then call this tool again with the same arguments and "${ANSWER}": ${answer}.${fit}`;
}

/** Puts a run's questions to the user of one tool call, as forms if their client shows them. */
export class Questions {
  private forms = 0;

  constructor(
    private readonly server: Server,
    private readonly request: McpRequest,
    private readonly answers: Answers,
  ) {}

  /** Goes on with a run if the call brings an answer, in a form or in its arguments. */
  async resume(args: object): Promise<Result | undefined> {
    const { answers, request } = this;
    const [, forms, id] = STATE.exec(request.requestState<string>() ?? "") ?? [];
    if (id !== undefined) {
      this.forms = Number(forms);
      return this.submit(id, request.inputResponses?.form);
    }
    const given = ANSWER in args ? check(Given, args)[ANSWER] : undefined;
    return given?.question ? answers.give(await answers.find(given.question), given.value) : undefined;
  }

  /** Gives the run's Result once there is no form to show. A 2026 client gets the next form in its place. */
  async ask(result: Result): Promise<Result | InputRequiredResult> {
    const { request } = this;
    const question = questionToUser(result);
    const requestedSchema = question && this.forms < MAX_FORMS && this.showsForms() && formFor(question);
    if (!requestedSchema) return result;
    this.forms++;
    const params = { message: questionReply(result) as string, requestedSchema };
    if (declaredIn(request)) {
      const inputRequests = { form: inputRequired.elicit(params) };
      return inputRequired({ inputRequests, requestState: `${this.forms} ${question.id}` });
    }
    // The SDK could send this for us, but it reports a form that fails as an error, which a model would retry.
    const response = await request
      .send({ method: "elicitation/create", params }, { signal: request.signal, timeout: LONGEST_TIMER })
      .catch(() => undefined);
    return response ? this.ask(await this.submit(question.id, response)) : result;
  }

  private async submit(id: string, form: unknown): Promise<Result> {
    const asked = await this.answers.find(id);
    const response = inputResponse({ form }, "form");
    const content = response.kind === "elicit" && response.action === "accept" && response.content;
    // A user who has dismissed a form is not shown it again.
    if (!content) this.forms = MAX_FORMS;
    return this.answers.give(asked, content ? answerIn(content as JsonObject, asked.question) : undefined);
  }

  /** Over HTTP no session keeps what a 2025 client can do, so it is shown none. */
  private showsForms(): boolean {
    const { elicitation } = declaredIn(this.request) ?? this.server.getClientCapabilities() ?? {};
    return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
  }
}
