import { hash } from "node:crypto";

export const QUEUE_GROUP = "workers";

/** Any text as one token of a subject. Short, plain text stands for itself; all else is `~` and a hash. */
export function token(text: string): string {
  // The text is hashed as JSON, since UTF-8 would make all lone surrogates the same.
  return /^[\w-]{1,64}$/.test(text) ? text : `~${hash("sha256", JSON.stringify(text), "hex").slice(0, 32)}`;
}

/** The subjects of one namespace; docs/protocol.md says what travels on each. */
export class Subjects {
  readonly root: string;
  readonly presence: string;
  readonly roll: string;
  readonly stop: string;
  readonly census: string;
  readonly runs: string;
  readonly store: string;

  constructor(namespace: string) {
    this.root = `conclave.${namespace}`;
    this.presence = `${this.root}.presence`;
    this.roll = `${this.root}.roll`;
    this.stop = `${this.root}.stop`;
    this.census = `${this.root}.census`;
    this.runs = `${this.root}.runs`;
    this.store = `${this.root}.store`;
  }

  /** The subject that reaches one replica of a plugin. */
  call(name: string): string {
    return `${this.root}.call.${token(name)}`;
  }

  /** The subject that reaches every replica of a plugin. */
  each(name: string): string {
    return `${this.root}.each.${token(name)}`;
  }

  /** A process's own subject. In a reply subject, the last token lists the requests that it was sent with. */
  inbox(node: string, requests = "_"): string {
    return `${this.root}.node.${node}.${requests}`;
  }

  body(node: string): string {
    return `${this.root}.body.${node}`;
  }

  ended(runId: string): string {
    return `${this.root}.ended.${token(runId)}`;
  }
}
