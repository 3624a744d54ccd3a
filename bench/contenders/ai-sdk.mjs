import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, stepCountIs, tool } from "ai";
import { Agent } from "undici";
import { z } from "zod";
import { fetchThrough } from "../../dist/plugins/models/http.js";
import { add, languageModel, TOOL } from "../work.mjs";

function loop(model) {
  const inputSchema = z.object({ a: z.number(), b: z.number() });
  const tools = { [TOOL.name]: tool({ description: TOOL.description, inputSchema, execute: async (sum) => add(sum) }) };
  const stopWhen = stepCountIs(5);
  return async (prompt) => (await generateText({ model, tools, stopWhen, prompt })).text;
}

// Its own version of the interface, so that it needs no adapter.
export const toolLoop = () => loop({ ...languageModel, specificationVersion: "v4" });

/** It gets Conclave's own HTTP client, which is faster than Node's `fetch`. */
export const toolLoopHttp = ({ modelUrl }) =>
  loop(createOpenAICompatible({ name: "bench", baseURL: modelUrl, fetch: fetchThrough(new Agent()) })("scripted"));
