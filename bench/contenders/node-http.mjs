import { local, startServer } from "../children.mjs";

export const echo = () =>
  startServer([local("children/echo-server.mjs")], "/", async (post, ticket) => (await post(ticket)).input);
