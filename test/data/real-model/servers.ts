import { type ChildProcess, execFile, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { vi } from "vitest";
import { freePort } from "../../ports.mjs";

const DIR = process.env.REAL_MODEL_DIR;
export const WINDOW = 256;

const MODELFILE = `FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER num_thread 1
PARAMETER num_ctx ${WINDOW}
`;

/** ChatML with Hermes tool calls. Like Gemma's and Mistral's templates, it refuses roles that do not alternate. */
const TEMPLATE = `{%- if tools %}{{ '<|im_start|>system\\nTools: ' + (tools | tojson) + '<|im_end|>\\n' }}{% endif %}
{%- for m in messages %}
{%- if not loop.first and m.role != 'tool' and m.role == messages[loop.index0 - 1].role %}
{{- raise_exception('Conversation roles must alternate user/assistant/user/assistant/...') }}{% endif %}
{{- '<|im_start|>' + m.role + '\\n' + (m.content or '') }}
{%- for c in m.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + c.function.name + '", "arguments": ' + (c.function.arguments | tojson) + '}\\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\\n' }}
{%- endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}`;

const isUp = (url: string) =>
  vi.waitUntil(
    () =>
      fetch(url).then(
        ({ ok }) => ok,
        () => false,
      ),
    120_000,
  );

/** Starts both servers on one thread each. Ollama converts the weights, and llama.cpp reads the converted file. */
export async function startServers(children: ChildProcess[]): Promise<Record<"llama.cpp" | "Ollama", string>> {
  const ollama = `${DIR}/ollama/bin/ollama`;
  const host = `127.0.0.1:${await freePort()}`;
  const env = { PATH: process.env.PATH, HOME: `${DIR}/home`, OLLAMA_HOST: host, OLLAMA_NO_CLOUD: "1" };
  const cli = (...args: string[]) => promisify(execFile)(ollama, args, { env, cwd: `${DIR}/weights` });
  children.push(spawn(ollama, ["serve"], { env, stdio: "ignore" }));
  await isUp(`http://${host}`);
  writeFileSync(`${DIR}/weights/Modelfile`, MODELFILE);
  await cli("create", "smol");
  const gguf = /^FROM (\/.+)$/m.exec((await cli("show", "--modelfile", "smol")).stdout)![1]!;

  const port = await freePort();
  const args = ["-m", gguf, "-c", WINDOW, "-np", 1, "-t", 1, "--port", port, "--jinja", "--chat-template", TEMPLATE];
  children.push(spawn(`${DIR}/llama.cpp/bin/llama-server`, args.map(String), { stdio: "ignore" }));
  await isUp(`http://127.0.0.1:${port}/health`);
  return { "llama.cpp": `http://127.0.0.1:${port}/v1`, Ollama: `http://${host}/v1` };
}
