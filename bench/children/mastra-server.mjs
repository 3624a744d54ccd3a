// The server that `mastra build` makes, with a workflow that routes tickets. Usage: node mastra-server.mjs DATABASE
import { once } from "node:events";
import { Mastra } from "@mastra/core";
import { createNodeServer } from "@mastra/deployer/server";
import { LibSQLStore } from "@mastra/libsql";
import { routing } from "../contenders/mastra.mjs";
import { deskOfTicket } from "../work.mjs";

// In its favour, a run is stored only when it ends.
const hasEnded = ({ workflowStatus }) => workflowStatus !== "pending" && workflowStatus !== "running";

const mastra = new Mastra({
  storage: new LibSQLStore({ id: "bench", url: `file:${process.argv[2]}` }),
  logger: false,
  workflows: { bench: routing(deskOfTicket, hasEnded) },
  server: { host: "127.0.0.1", port: 0, cors: false },
});
const server = await createNodeServer(mastra, { tools: {}, studio: false, browserStream: false });
server.keepAliveTimeout = 0;
if (!server.listening) await once(server, "listening");
console.log(`http://127.0.0.1:${server.address().port}`);
