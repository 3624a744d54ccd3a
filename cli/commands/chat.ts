import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import type { Command } from "commander";
import type { Chunk, Conclave, Result, RunOptions } from "../../index.js";
import { ConclaveError } from "../../protocol/errors.js";
import { questionReply } from "../../protocol/plugin/waits.js";
import { inputFromText } from "../../server/text-input.js";
import { asText, oneLine, printable, printLine, printNote, printResult, styled } from "../print.js";
import { type CommonOptions, command, withApp } from "../shared.js";
import { loginName } from "../waits.js";

interface Options extends CommonOptions {
  agent?: string;
  conversation?: string;
  user?: string;
}

/** Shows a prompt and gives the next line, or undefined at the end of the input. */
type Ask = (prompt: string) => Promise<string | undefined>;

type Listening = Pick<RunOptions, "signal" | "onChunk">;

const PREVIEW_WIDTH = 120;

export function register(program: Command): void {
  command(program, "chat")
    .description("talk to an agent in the terminal")
    .option("--agent <name>", "the agent to talk to, in place of the config's entry")
    .option("--conversation <id>", "continue this conversation")
    .option("--user <id>", "who is talking")
    .option("--nats <url>", "overrides the config's nats")
    .action((options: Options) => withApp(options, (app, stop) => chat(app, options, stop)));
}

async function chat(app: Conclave, options: Options, stop: AbortSignal): Promise<void> {
  const { agent = app.entry, user } = options;
  // A wrong name is better reported before anything is typed.
  await app.describe(agent);
  const isInteractive = process.stdin.isTTY;
  const input = createInterface({
    input: process.stdin,
    output: isInteractive ? process.stderr : undefined,
    signal: stop,
  });
  const lines = input[Symbol.asyncIterator]();
  let isOpen = true;
  let answering: AbortController | undefined;
  input.on("close", () => (isOpen = false)).on("SIGINT", () => (answering ? answering.abort() : input.close()));
  const ask: Ask = async (prompt) => {
    answering = undefined;
    input.setPrompt(prompt);
    if (isOpen) input.prompt();
    const { value } = await lines.next();
    if (isInteractive && value === undefined) process.stderr.write("\n");
    answering = new AbortController();
    return stop.aborted ? undefined : value;
  };
  const signal = () => AbortSignal.any([stop, answering?.signal ?? stop]);

  let conversation = announce(agent, options.conversation);
  for (let line = await ask("> "); line !== undefined && line.trim() !== "/exit"; line = await ask("> ")) {
    if (line.trim() === "/new" || line.trim() === "/reset") conversation = announce(agent);
    else if (line.trim()) {
      const screen = new AnswerDisplay();
      const listen = (): Listening => ({ signal: signal(), onChunk: (chunk) => screen.show(chunk) });
      let result = await inputFromText(line, () => app.describe(agent)).then(
        (message) => app.run(message, { agent, user, conversation, ...listen() }),
        refusal,
      );
      // A line of piped input is never taken for an approval.
      if (isInteractive) result = await decide(result, app, screen, ask, listen);
      await screen.finish(result);
    }
  }
  input.close();
  // The user has already seen each failure, so the chat itself ends successfully.
  if (isInteractive) process.exitCode = 0;
}

/** A line that cannot be sent fails as a run would, and the chat goes on. */
function refusal(thrown: unknown): Result {
  const error = ConclaveError.from(thrown).toJSON();
  return { runId: "", ok: false, error, details: {}, usage: { inputTokens: 0, outputTokens: 0 } };
}

function announce(agent: string, conversation: string = randomUUID()): string {
  const hint = process.stdin.isTTY ? "; /new starts another, /exit leaves" : "";
  printNote(`${agent}, conversation ${conversation}${hint}`);
  return conversation;
}

/** Asks about each approval that a run is waiting for, and gives how the run then ends. */
async function decide(
  result: Result,
  app: Conclave,
  screen: AnswerDisplay,
  ask: Ask,
  listen: () => Listening,
): Promise<Result> {
  const [approval] = !result.ok && result.error.code === "PAUSED" ? await app.runs.approvals(result.runId) : [];
  if (!approval) return result;
  screen.endLine();
  console.error(
    `${printable([approval.plugin, approval.label].filter(Boolean).join(" "))} ${asText(approval.input, 2)}`,
  );
  const reply = await ask("Approve? [y/N] ");
  if (reply === undefined) return result;
  const reject = !/^y(es)?$/i.test(reply.trim());
  return decide(
    await app.runs.approve(approval.id, { ...listen(), reject, by: loginName() }),
    app,
    screen,
    ask,
    listen,
  );
}

/** Displays one answer as it arrives: its text on stdout, and everything else on stderr. */
class AnswerDisplay {
  private text = "";
  /** The stream whose last line is unfinished. */
  private open: NodeJS.WriteStream | undefined;

  async show({ type, text, name, error, ...rest }: Chunk): Promise<void> {
    if (type === "text") {
      this.text += text;
      await this.write(process.stdout, asText(text));
    } else if (type === "reasoning") {
      await this.write(process.stderr, styled("dim", asText(text), process.stderr));
    } else if (type === "tool-call" || type === "tool-result") {
      const shown = type === "tool-call" ? rest.arguments : (error ?? rest.output);
      const line = `${type === "tool-call" ? "->" : "<-"} ${asText(name)} ${oneLine(shown, PREVIEW_WIDTH)}`;
      this.endLine();
      console.error(styled(error ? "yellow" : "dim", line, process.stderr));
    }
  }

  endLine(): void {
    this.open?.write("\n");
    this.open = undefined;
  }

  /** Prints whatever the stream has not shown. */
  async finish(result: Result): Promise<void> {
    this.endLine();
    const question = questionReply(result);
    if (question !== undefined) return printLine(printable(question));
    const isShown = result.ok && typeof result.output === "string" && this.text.endsWith(result.output);
    if (!isShown) await printResult(result, false);
  }

  private write(stream: NodeJS.WriteStream, text: string): Promise<unknown> {
    if (this.open !== stream) this.endLine();
    this.open = text.endsWith("\n") ? undefined : stream;
    return new Promise((written) => stream.write(text, written));
  }
}
