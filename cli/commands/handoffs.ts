import type { Command } from "commander";
import type { Conclave, ConversationId, Handoff } from "../../index.js";
import { asJson, asText, oneLine, printable, printLine, table } from "../print.js";
import { type CommonOptions, positiveInteger, storeCommand, withApp } from "../shared.js";
import { age, loginName } from "../waits.js";

type Options = CommonOptions & { json?: boolean; user?: string; by?: string; limit?: number; after?: number };

export function register(program: Command): void {
  const staffCommand = (usage: string, description: string) =>
    storeCommand(program, usage, description).option("--user <id>", "whose conversation");
  const print = (options: Options, work: (app: Conclave) => Promise<[value: object, text: string]>) =>
    withApp(
      options,
      async (app) => {
        const [value, text] = await work(app);
        await printLine(options.json ? asJson(value) : text);
      },
      { lazy: true },
    );

  staffCommand("handoffs [conversation]", "list the conversations that people have, or read one")
    .option("--limit <n>", "how many", positiveInteger, 20)
    .option("--after <next>", "go on from an earlier page", positiveInteger)
    .action((conversation: string | undefined, options: Options) =>
      print(options, (app) =>
        conversation === undefined ? queue(app, options) : transcript(app, { conversation, user: options.user }),
      ),
    );

  staffCommand("reply <conversation> <text>", "reply to the user of a conversation that people have")
    .option("--by <name>", "who replies (default: your login name)")
    .action((conversation: string, text: string, { user, by = loginName(), ...options }: Options) =>
      print(options, async (app) => [await app.handoffs.reply({ conversation, user }, text, { by }), "Sent."]),
    );

  staffCommand("release <conversation>", "give a conversation back to its agents").action(
    (conversation: string, { user, ...options }: Options) =>
      print(options, async (app) => {
        await app.handoffs.release({ conversation, user });
        return [{ conversation, user }, "Released."];
      }),
  );
}

async function queue(app: Conclave, { user, limit, after }: Options): Promise<[object, string]> {
  const page = await app.handoffs.list({ user, limit, after });
  const rowOf = ({ conversation, user = "", desk, waitingSince, reason = "", last }: Handoff) => [
    ...[conversation, user, desk, waitingSince ? age(waitingSince) : "answered"],
    ...[oneLine(reason, 50), oneLine(last.content, 50)],
  ];
  const rows = table(["CONVERSATION", "USER", "DESK", "WAITING", "REASON", "LAST"], page.handoffs.map(rowOf));
  return [
    page,
    `${rows}\n${page.handoffs.length} of ${page.total}${page.next ? `; more with --after ${page.next}` : ""}`,
  ];
}

async function transcript(app: Conclave, id: ConversationId): Promise<[object, string]> {
  const [handoff, messages] = [await app.handoffs.get(id), await app.conversations.read(id)];
  const { desk, from, since, reason } = handoff;
  const head = `Handed to ${desk}${from ? ` by ${from}` : ""} ${age(since)} ago${reason ? `: ${oneLine(reason, 2000)}` : ""}`;
  // Later lines are indented, so that a user's text cannot pass for somebody else's message.
  const lines = messages.map(({ role, author, content, status }) =>
    `${author ? `${role} (${author})` : role}: ${asText(content ?? `(${status})`)}`.replaceAll("\n", "\n    "),
  );
  return [{ ...handoff, messages }, printable([head, "", ...lines].join("\n"))];
}
