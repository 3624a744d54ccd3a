import type { Context, Hop } from "../../protocol/plugin/context.js";

/** Where a task comes from. */
export type Origin = {
  /** The plugins that handed it down. There are none for the user's own words, which a router only passes on. */
  delegators: string[];
  /** It is one seat, stage or item among several, which must not hear one another. */
  isOneOfMany: boolean;
};

export async function findOrigin(ctx: Context): Promise<Origin> {
  const callers = ctx.caller ? (await ctx.inspect()).chain.slice(0, -1) : [];
  return {
    delegators: callers.filter(({ coordinator }) => !coordinator?.forwards).map(({ plugin }) => plugin),
    isOneOfMany: callers.some(({ coordinator }) => coordinator && !coordinator.forwards && !coordinator.converses),
  };
}

/** Whether the plugin that made this call would follow a handoff. */
export function takesHandoffs(caller: string, chain: Hop[]): boolean {
  const hop = chain.at(-2);
  return hop?.plugin === caller && hop.coordinator?.forwards === true;
}
