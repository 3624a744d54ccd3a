import { unescape as decode } from "node:querystring";
import { escapeRegExp } from "../protocol/util/text.js";

const SECRET_NAME = /key$|token$|secret|passw|^pass$|_pass$|credential|authorization|cookie/i;
const URL_CREDENTIALS = /\w:\/\/(?:[^\s/:@]*:)?([^\s/]+)@/g;
const URL_SECRETS = /[?&][\w-]*(?:key|token|secret|password|signature)=([^\s&#]+)/gi;
const MIN_NAMED = 4;
/** A shorter value under an ordinary name is not treated as a secret, since it is more likely a word that logs need. */
const MIN_UNNAMED = 8;

const isSecretKey = (key: string): boolean => SECRET_NAME.test(key) && key !== "key";

/** A config value without the part that may be rotated. */
export function withoutSecret(key: string, value: string): string {
  return isSecretKey(key) ? "" : value.replace(URL_CREDENTIALS, "://").replace(URL_SECRETS, "");
}

/** The values that must stay out of logs and errors, each with its replacement. */
export class Secrets {
  private readonly labels = new Map<string, string>();
  private pattern: RegExp | undefined;

  /** A variable's value is secret if its name says so, or if it is handed to a plugin. */
  addVariable(name: string, value: string, isForPlugin: boolean): void {
    if (SECRET_NAME.test(name) || (isForPlugin && value.length >= MIN_UNNAMED)) this.add(value, `\${${name}}`);
  }

  /** Finds secrets in a config: values whose key names a secret, and credentials in URLs. */
  collect(value: unknown, key = "", seen = new Set<unknown>()): void {
    if (typeof value === "string") {
      if (isSecretKey(key)) this.add(value.replace(/^(Bearer|Basic) /, ""));
      const inUrl = value.includes("://") ? [...value.matchAll(URL_CREDENTIALS), ...value.matchAll(URL_SECRETS)] : [];
      for (const [, secret = ""] of inUrl) for (const form of [secret, decode(secret)]) this.add(form);
    } else if ((Array.isArray(value) || value?.constructor === Object) && !seen.has(value)) {
      seen.add(value);
      for (const [name, inner] of Object.entries(value as object)) this.collect(inner, name, seen);
    }
  }

  redact(text: string): string {
    if (this.labels.size === 0) return text;
    this.pattern ??= new RegExp(
      [...this.labels.keys()]
        .sort((a, b) => b.length - a.length)
        .map(escapeRegExp)
        .join("|"),
      "g",
    );
    return text.replace(this.pattern, (secret) => this.labels.get(secret) as string);
  }

  /** Whether source text holds a secret. A short one, such as `test`, counts only as a whole quoted or assigned value. */
  areIn(text: string): boolean {
    const isValue = (secret: string) => new RegExp(`["'\`]${secret}["'\`]|[=:] ?${secret}$`, "m").test(text);
    return [...this.labels.keys()].some(
      (secret) => text.includes(secret) && (secret.length >= MIN_UNNAMED || isValue(escapeRegExp(secret))),
    );
  }

  private add(value: string, label = "[redacted]"): void {
    if (value.length < MIN_NAMED || this.labels.has(value)) return;
    // A secret may appear escaped, in a JSON log line or a URL.
    const forms = [value, JSON.stringify(value).slice(1, -1), encodeURIComponent(Buffer.from(value).toString())];
    for (const form of forms) this.labels.set(form, label);
    this.pattern = undefined;
  }
}
