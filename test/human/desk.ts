export const ada = { conversation: "c", user: "ada" };
export const HANDED = "I have passed this to a person, who will reply here.";
export const PASSED_ON = "Your message has been passed on.";

export function desk(bot: unknown = (text: string) => `bot: ${text}`) {
  const angry = (_: unknown, ctx: any) => ctx.setDetails({ handoff: { to: "human", note: "Wants 900 back" } });
  const routes = { human: { match: "person" }, angry: { match: "outrage" }, bot: { match: "order" } };
  const agents = { main: { mode: "router", routes, fallback: "bot" }, human: { use: "human" }, angry, bot };
  return { store: "memory", agents };
}
