import { readdirSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import type { FastifyInstance } from "fastify";

const FOLDER = new URL("./console/", import.meta.url);
const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
};

/** The console's files, each under a route of its own, so that no path from a client reaches the disk. */
export function mountConsole(http: FastifyInstance): void {
  for (const file of readdirSync(FOLDER)) {
    const type = TYPES[extname(file)];
    if (!type) continue;
    const content = readFileSync(new URL(file, FOLDER));
    http.get(file === "index.html" ? "/" : `/console/${file}`, { config: { role: "public" } }, (_, reply) =>
      reply.type(`${type}; charset=utf-8`).send(content),
    );
  }
}
