import { createConclave } from "conclave-agents";
import { createHandler } from "conclave-agents/server";

const identify = (request) => request.cookies.has("user") && { user: request.cookies.get("user").value };
const start = async () => createHandler(await createConclave("conclave.yaml"), { basePath: "/api/desk", identify });

async function handle(request) {
  // Next runs this module at build time, and again after each edit, so the app starts on demand and only once.
  globalThis.desk ??= start();
  return (await globalThis.desk).fetch(request);
}

export { handle as DELETE, handle as GET, handle as POST };
