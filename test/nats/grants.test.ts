import { afterAll, expect, test } from "vitest";
import { start, until } from "../support.js";
import { startNats } from "./server.js";
import { deployment } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

const EAR = `const heard = [];
  export default {
    on: { "message.received": ({ agent, input }) => agent === "main" && heard.push(input), "data.forgotten": () => {} },
    execute: (space, ctx) => (space ? ctx.service("store").list(space) : heard),
  };`;

test("over NATS a plugin hears only what both configs grant, and keeps to its own space", async () => {
  const ear = (...events: string[]) => ({ use: "./ear.mjs", group: "g", permissions: { call: ["store"], events } });
  const nats = server.fresh();
  const config = (plugins: object) => ({ nats, record: false, plugins, agents: { main: "calculator" } });
  const hosted = config({ both: ear("*"), worker: ear("*"), front: ear() });
  const { dir, worker } = deployment(hosted, { "ear.mjs": EAR });
  await worker("g");
  const app = await start(config({ front: ear("*"), worker: ear(), both: ear("*") }), { dir });

  await until(async () => {
    await app.run("1+1");
    return (await app.request<string[]>("both")).length > 1;
  });
  expect(await app.request("worker")).toEqual([]);
  expect(await app.request("front")).toEqual([]);
  await expect(app.forget({ user: "ann" })).rejects.toThrow('"front" may not hear "data.forgotten"');

  const list = (user: string) => app.request("both", ["users", user, "", "both"], { user: "ann" });
  expect(await list("ann")).toEqual([]);
  await expect(list("bob")).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
});
