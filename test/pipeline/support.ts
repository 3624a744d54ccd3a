import { start } from "../support.js";

/** An app whose `main` is a pipeline of these stages. */
export function pipeline(stages: unknown[], plugins: object, settings = {}) {
  return start({ plugins, agents: { main: { mode: "pipeline", stages, ...settings } } });
}

export const echo = (input) => input;

export function failing(code = "PLUGIN_FAILED") {
  return () => Promise.reject({ code, message: "it broke" });
}
