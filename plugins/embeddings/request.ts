import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { EmbedReply, EmbedRequest } from "../../protocol/plugin/model.js";

/** Asks the plugin `model` for a vector for each text, and checks that it gave them. */
export async function requestVectors(
  model: string,
  texts: string[],
  ctx: Pick<Context, "request">,
): Promise<number[][]> {
  const reply = await ctx.request<Partial<EmbedReply> | null>(model, { embed: texts } satisfies EmbedRequest);
  if (reply?.vectors?.length === texts.length && reply.vectors.every(Array.isArray)) return reply.vectors;
  throw new ConclaveError(
    "INVALID_OUTPUT",
    `"${model}" did not give one vector for each text: is it an embedding model?`,
  );
}
