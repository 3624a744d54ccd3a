import { didYouMean } from "../protocol/settings/suggest.js";

export type Env = Record<string, string | undefined>;

const REFERENCE = /\$\$\{|\$\{([A-Za-z_]\w*)(?::([-+])((?:[^{}]|\{[^{}]*\})*))?\}|\$\{/g;

export interface InterpolationHooks {
  used(name: string, value: string): void;
  problem(message: string): void;
}

/** Fills in `${VAR}`, `${VAR:-default}` and `${VAR:+text}` as a shell would. `$${` is a literal `${`. */
export function interpolate(text: string, env: Env, hooks: InterpolationHooks): string {
  return text.replace(REFERENCE, (match, name?: string, operator?: string, word = "") => {
    if (match === "$${") return "${";
    if (!name) {
      hooks.problem(`"\${" must start \${NAME} or \${NAME:-default}; write "$\${" for the characters themselves`);
      return match;
    }
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    if (operator === "+") return value ? interpolate(word, env, hooks) : "";
    if (operator === "-" && !value) return interpolate(word, env, hooks);
    if (value === undefined) {
      const hint = didYouMean(name, Object.keys(env)) || `; set it, or write \${${name}:-default}`;
      hooks.problem(`the environment variable ${name} is not set${hint}`);
      return match;
    }
    hooks.used(name, value);
    return value;
  });
}
