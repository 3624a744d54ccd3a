import type { Context } from "../../protocol/context.js";

export async function isRouter(name: string, ctx: Context): Promise<boolean> {
  return (await ctx.describe(name)).kind === "router";
}

/** The plugins that handed this task down. There are none for the user's own words, which a router only passes on. */
export async function findDelegators(ctx: Context): Promise<string[]> {
  if (!ctx.caller) return [];
  const callers = (await ctx.inspect()).chain.slice(0, -1).map(({ plugin }) => plugin);
  const routers = await Promise.all(callers.map((name) => isRouter(name, ctx)));
  return callers.filter((_, i) => !routers[i]);
}
