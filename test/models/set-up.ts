import { startApp } from "../agent/helpers.js";
import { type Handler, startProvider } from "./server.js";

/** An agent `main` on a model `llm`, whose server answers with these handlers in turn. */
export async function setUp(handlers: Handler[], config = {}, agent = {}, plugins = {}) {
  const provider = await startProvider(...handlers);
  const llm = {
    use: "openai-compatible",
    config: { baseUrl: provider.baseUrl, model: "m1", retryDelay: 1, ...config },
  };
  const app = await startApp({ llm, ...plugins }, { model: "llm", ...agent });
  return { app, ...provider };
}
