import { start } from "../support.js";

/** An app whose `main` is `use` behind one built-in middleware. */
export function behind(name: string, config: object, use: unknown, settings = {}) {
  return start({ agents: { main: { use, middleware: [{ use: name, config }], ...settings } } });
}

export async function streamed(stream) {
  const chunks: any[] = [];
  for await (const chunk of stream) chunks.push(chunk);
  return {
    chunks,
    text: chunks.map((chunk) => (chunk.type === "text" ? chunk.text : "")).join(""),
    ...(await stream.result),
  };
}

/** Plays the steps in turn, the last one for ever: an error's fields are thrown, and a function is called. */
export function scripted(...steps: any[]) {
  const plugin = async (input, ctx) => {
    const step = steps[Math.min(plugin.calls++, steps.length - 1)];
    if (step?.code) throw { message: "it broke", ...step };
    return typeof step === "function" ? step(input, ctx) : step;
  };
  plugin.calls = 0;
  return plugin;
}
