// The syntax of a listed host, and its matcher. The `http` tool and the `network` grant share both.
import { z } from "zod";

const HOST = /^(https?:\/\/)?(\*\.)?([^\s/\\@*?#:]+|\[[\da-f:.]+\])(:\d+)?\/?$/i;

export const host = z
  .string()
  .refine(
    (text) => HOST.test(text) && URL.canParse(text.includes("://") ? text : `https://${text}`),
    "must be a host such as api.example.com, *.example.com or http://localhost:8080, with no path",
  );

/** The origins that a listed host stands for, as `URL` writes them. */
export function originsOf(listed: string, schemes = ["https://", "http://"]): string[] {
  return (listed.includes("://") ? [""] : schemes).map((scheme) => new URL(scheme + listed).origin);
}

/** An origin whose name starts with `*.` covers the names below it. */
export function covers(allowed: string, { protocol, origin }: URL): boolean {
  const [scheme, parent] = allowed.split("//*");
  return parent === undefined ? origin === allowed : protocol === scheme && origin.endsWith(parent);
}
