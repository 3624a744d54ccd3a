import type { Context } from "conclave-agents";

export default (_: unknown, ctx: Context) => `Hello, ${ctx.user}`;
