import { statSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import type { Context } from "../../protocol/plugin/context.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { duration, existingFile, pluginName } from "../../protocol/settings/schemas.js";
import { requestVectors } from "../embeddings/request.js";
import { unit } from "../stores/entry.js";
import { Indexer } from "./indexer.js";
import type { FoundPassage } from "./library.js";
import { splitLong } from "./passages.js";

/** The output of `knowledge`, best first. */
export type KnowledgeReply = { passages: FoundPassage[] };

/** Only this many characters of a query are read. */
const MAX_QUERY = 8000;
const DAY = 86_400_000;

const column = z.string().min(1).optional();

export default definePlugin({
  description: "Searches the documents, and gives the best passages with their sources",
  config: (scope) =>
    z
      .strictObject({
        dir: z
          .string()
          .overwrite((path) => resolve(scope.dir, path))
          .refine((path) => statSync(path, { throwIfNoEntry: false })?.isDirectory(), {
            error: (issue) => `there is no folder ${String(issue.input)}`,
          })
          .optional(),
        file: existingFile(scope).optional(),
        columns: z.strictObject({ text: column, title: column, source: column }).default({}),
        model: pluginName(scope).optional(),
        limit: z.int().min(1).default(5),
        refresh: duration.default(60_000),
      })
      .refine(({ file, dir }) => !file !== !dir, "needs either dir or file"),
  input: z.string().describe("A question, or the words to look for"),
  // The first start embeds every passage.
  defaults: { idempotent: true, warm: true, startTimeout: DAY },
  async setup(ctx): Promise<Indexer> {
    const indexer = new Indexer(ctx);
    await indexer.update();
    if (indexer.library.size === 0) ctx.log.warn(`there is nothing to search in ${ctx.config.dir ?? ctx.config.file}`);
    ctx.every(ctx.config.refresh, () => indexer.update());
    return indexer;
  },
  async execute(input, ctx): Promise<KnowledgeReply> {
    const { model, limit } = ctx.config;
    const query = input.slice(0, MAX_QUERY).trim();
    const vector = model && query ? await meaningOf(query, model, ctx) : undefined;
    const passages = ctx.self.library.search(query, vector, limit);
    ctx.setDetails({ sources: [...new Set(passages.map(({ source }) => source))] });
    return { passages };
  },
});

/** An encoder reads only the start of a long text, so a long query is the mean of its pieces. */
async function meaningOf(query: string, model: string, ctx: Context): Promise<number[] | undefined> {
  const pieces = splitLong(query);
  const vectors = await requestVectors(model, pieces, ctx);
  const weighted = vectors.map((vector, i) => (unit(vector) ?? vector).map((x) => x * (pieces[i] as string).length));
  return unit(weighted.reduce((sum, vector) => sum.map((x, i) => x + (vector[i] ?? 0))));
}
