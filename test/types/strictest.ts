// The compiler checks this file and every declaration that it imports, with the strictest settings. It is never run.
import { createConclave, defineConfig } from "conclave-agents";
import "conclave-agents/plugin";
import "conclave-agents/schemas";
import "conclave-agents/server";
import "conclave-agents/testing";

declare const user: string | undefined;
const app = await createConclave(defineConfig({ agents: { main: (text: string) => text.length } }));
await app.run("a", { user, conversation: user, runId: user });
await app.conversations.read({ conversation: "c", user });
await app.runs.list({ after: (await app.runs.list()).next });
await app.runs.waits({ after: (await app.runs.waits()).next });
await app.conversations.list({ after: (await app.conversations.list()).next });
await app.handoffs.list({ after: (await app.handoffs.list()).next });
