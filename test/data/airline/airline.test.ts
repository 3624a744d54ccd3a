// tau-bench's recorded conversations, played through a model agent whose tools are a sandboxed Python MCP server.
// AIRLINE_VENV names a virtual environment that holds the `mcp` package.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { project, start } from "../../support.js";

type Call = { id: string; function: { name: string; arguments: string } };
type Message = { role: string; content: string | null; name?: string; tool_calls?: Call[] };

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const DATA = here("../../../../shared/data/airline");
const python = join(process.env.AIRLINE_VENV ?? "", "bin/python");

test("the Python tools serve the 100 recorded conversations with only a read grant", { timeout: 300_000 }, async () => {
  const lines = readFileSync(join(DATA, "conversations.jsonl"), "utf8").trim().split("\n");
  const conversations: Message[][] = lines.map((line) => JSON.parse(line).messages);
  const recorded = conversations.flat().filter(({ role }) => role === "tool");
  const names = readdirSync(join(DATA, "tau_bench/envs/airline/tools")).flatMap(
    (file) => /^[a-z]\w+(?=\.py$)/.exec(file) ?? [],
  );
  expect([conversations.length, recorded.length, names.length]).toEqual([100, 572, 14]);

  let replies: Message[] = [];
  const results: string[] = [];
  const llm = ({ messages }: { messages: Message[] }) => {
    results.push(
      ...messages.slice(messages.findLastIndex(({ role }) => role !== "tool") + 1).map(({ content }) => `${content}`),
    );
    const { content, tool_calls: calls = [] } = replies.shift() ?? { content: "Goodbye." };
    const toolCalls = calls.map(({ id, function: called }) => ({ id, ...called, name: `airline_${called.name}` }));
    return { text: content ?? "", toolCalls };
  };
  const airline = {
    use: "mcp",
    config: { command: python, args: [here("server/main.py"), DATA] },
    permissions: { read: [here("server"), DATA] },
  };
  const main = { model: "llm", tools: names.map((name) => `airline.${name}`) };
  const app = await start({ plugins: { llm: { use: llm }, airline }, agents: { main } });

  for (const [index, messages] of conversations.entries()) {
    await app.request("airline.reset");
    replies = messages.filter(({ role }) => role === "assistant");
    for (const { content } of messages.filter(({ role }) => role === "user")) {
      expect(await app.run(content, { conversation: `c${index}` })).toMatchObject({ ok: true });
    }
    expect(replies).toEqual([]);
  }

  expect(results).toHaveLength(572);
  const differing = recorded.filter(({ content }, index) => content !== results[index]);
  expect(differing.map(({ name }) => name)).toEqual(Array(59).fill("get_user_details"));
  // The data was edited after the recording: an address's `province` became its `state`.
  expect(results).toEqual(recorded.map(({ content }) => content?.replace('"province":', '"state":')));
});

test("Python from a virtual environment reads a file only if it is granted", async () => {
  const dir = project({ "private.txt": "private" });
  const config = { command: python, args: ["-c", "import mcp; print(open('private.txt').read())"] };
  const plugins = {
    bare: { use: "command", config },
    granted: { use: "command", config, permissions: { read: ["."] } },
  };
  const app = await start({ plugins }, { dir });
  await expect(app.request("bare")).rejects.toThrow(/(FileNotFound|Permission)Error.*private\.txt/);
  expect(await app.request("granted")).toBe("private");
});
