// The client that the conformance suite starts: it mounts the server at the given URL, and calls each of its tools.
import { createConclave } from "conclave-agents";

const app = await createConclave({ plugins: { server: { use: "mcp", config: { url: process.argv.at(-1) } } } });
const { tools } = await app.describe("server");
for (const { name } of tools) await app.request(`server.${name}`, name === "add_numbers" ? { a: 2, b: 3 } : {});
await app.close();
