// Serves the help desk, and a page on which a customer chats with it: node chat/serve.mjs
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createConclave } from "conclave-agents";
import { serve } from "conclave-agents/server";

const pages = createServer((_, response) => {
  const page = readFileSync(new URL("index.html", import.meta.url), "utf8").replace("%API%", desk.url);
  response.setHeader("content-type", "text/html; charset=utf-8").end(page);
});
const app = await createConclave(new URL("../conclave.yaml", import.meta.url), { defaultStore: "sqlite" });
await once(pages.listen(0, "127.0.0.1"), "listening");
const origin = `http://127.0.0.1:${pages.address().port}`;
const desk = await serve(app, { port: 0, allowOrigins: [origin] });

console.log(`Customers chat at ${origin}\nStaff work at ${desk.url}`);
