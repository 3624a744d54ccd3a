import type { Context } from "../../protocol/plugin/context.js";

/** Where a task comes from. */
export type Origin = {
  /** The plugins that handed it down. There are none for the user's own words, which a router only passes on. */
  delegators: string[];
  /** It is one seat, stage or item among several, which must not hear one another. */
  isOneOfMany: boolean;
};

export async function isRouter(name: string, ctx: Context): Promise<boolean> {
  return (await ctx.describe(name)).kind === "router";
}

export async function findOrigin(ctx: Context): Promise<Origin> {
  const callers = ctx.caller ? (await ctx.inspect()).chain.slice(0, -1).map(({ plugin }) => plugin) : [];
  const kinds = await Promise.all(callers.map(async (name) => (await ctx.describe(name)).kind));
  return {
    delegators: callers.filter((_, i) => kinds[i] !== "router"),
    isOneOfMany: kinds.includes("debate") || kinds.includes("pipeline"),
  };
}
