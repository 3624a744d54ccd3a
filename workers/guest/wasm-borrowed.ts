// Without these, zod would call every URL, IPv6 address and piece of base64 invalid.

/** Each gives the JSON of `{ value }` or `{ error }`. */
export type Lender = Record<"atob" | "parseUrl", (...args: string[]) => string>;

export function installBorrowed(lender: Lender): void {
  const borrow = (name: keyof Lender, ...args: unknown[]) => {
    const { value, error } = JSON.parse(lender[name](...args.filter((arg) => arg !== undefined).map(String)));
    if (error) throw new TypeError(error);
    return value;
  };

  /** Read-only, since a change to one part would not reach the others. */
  class URL {
    declare readonly href: string;

    constructor(text: unknown, base?: unknown) {
      Object.freeze(Object.assign(this, borrow("parseUrl", String(text), base)));
    }

    static canParse(text: unknown, base?: unknown): boolean {
      try {
        return Boolean(new URL(text, base));
      } catch {
        return false;
      }
    }

    toString(): string {
      return this.href;
    }

    toJSON(): string {
      return this.href;
    }
  }

  Object.assign(globalThis, { URL, atob: (text: unknown) => borrow("atob", String(text)) });
}
