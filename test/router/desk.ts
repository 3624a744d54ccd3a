import { project, start } from "../support.js";

export const EXAMPLES = {
  billing: [
    "I was charged twice this month",
    "Can I get a refund for my last payment",
    "Where can I find my invoice",
    "My credit card was declined",
    "How do I cancel my subscription",
  ],
  tech: [
    "The app crashes when I open it",
    "I can't log in to my account",
    "How do I reset my password",
    "The website shows an error",
    "The page is very slow to load",
  ],
  shipping: [
    "Where is my package",
    "My order has not arrived yet",
    "How long does delivery take",
    "Can I change my shipping address",
    "The tracking number does not work",
  ],
};

export const ROUTES = {
  billing: { examples: EXAMPLES.billing, match: "^/billing", description: "Charges and refunds" },
  tech: { examples: EXAMPLES.tech },
  shipping: { examples: EXAMPLES.shipping },
};

/** A router before four desks that answer with their own names. `agents` replaces or adds some. */
export async function desk(router: object = {}, agents: Record<string, unknown> = {}, dir = project()) {
  const named = (_: unknown, ctx: any) => ctx.name;
  const uses = { billing: named, tech: named, shipping: named, human: named, ...agents };
  const main = { mode: "router", routes: ROUTES, fallback: "human", ...router };
  const others = Object.fromEntries(Object.entries(uses).map(([name, use]) => [name, { use }]));
  return start({ agents: { main, ...others } }, { dir, logLevel: "debug" });
}
