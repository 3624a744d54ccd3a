import { describe, expect, test } from "vitest";
import { until } from "../support.js";
import { startPlugins } from "./support.js";

const FILES = {
  "ear.js": `const heard = [];
    const note = (event) => [event, (payload) => heard.push([event, payload.input ?? payload.output ?? payload.user])];
    const events = ["message.received", "reply.ready", "data.forgotten"];
    export default { on: Object.fromEntries(events.map(note)), execute: () => heard };`,
  "db.js": `export default { setup: (ctx) => void ctx.provide("db", { save: () => ctx.name }) };`,
  "notes.js": `export default ([method, ...args], ctx) => ctx.service("store")[method](...args);`,
};
const ann = { user: "ann", conversation: "c1" };
const own = ["users", "ann", "c1", "notes"];
const uses = (space: unknown) => [
  ["get", space, "k"],
  ["put", space, "k", 2],
  ["list", space],
  ["search", space, { text: "card", limit: 5 }],
  ["delete", space, "k"],
  ["clear", space],
];

describe.each(["inline", "thread", "process", "wasm"])("%s", (isolation) => {
  const listen = (permissions: object) =>
    startPlugins(FILES, { ear: { use: "./ear.js", isolation, permissions }, main: () => "reply" });
  const keep = (permissions: object) => startPlugins(FILES, { notes: { use: "./notes.js", isolation, permissions } });

  test("a plugin hears only the events about users that it is granted", async () => {
    const { app, run, logs } = await listen({ call: ["*"], events: ["reply.*"] });
    await run("main", "my card", ann);
    await until(async () => (await run("ear")).output.length);
    await expect(app.forget({ user: "ann" })).rejects.toThrow('permissions: { events: ["data.forgotten"] }');
    const heard = (await run("ear")).output;
    expect(heard[0]).toEqual(["reply.ready", "reply"]);
    expect(JSON.stringify(heard)).not.toMatch(/my card|ann/);
    expect(logs.map(({ msg }) => msg)).toContain(
      '"ear" may not hear "message.received"; to allow it, add to plugins.ear: permissions: { events: ["message.received"] }',
    );
  });

  test("a plugin provides a service only under its own name or a granted one", async () => {
    const main = (_: unknown, ctx: any) => ctx.service("db").save("my card");
    const serve = (name: string, permissions: object) =>
      startPlugins(FILES, { [name]: { use: "./db.js", isolation, permissions }, main });
    const { run, logs } = await serve("other", {});
    expect((await run("main")).error?.code).toBe("NOT_FOUND");
    expect(logs.map(({ msg }) => msg).join()).toContain('add to plugins.other: permissions: { provide: ["db"] }');
    expect((await (await serve("other", { provide: ["db"] })).run("main")).output).toBe("other");
    expect((await (await serve("db", {})).run("main")).output).toBe("db");
  });

  test.each(["store", "*"])("call: [%s] opens only its own space for this run", async (grant) => {
    const { app, run } = await keep({ call: [grant] });
    const store = await app.store();
    const others = [
      ...[[], ["users"], ["runs"], ["users", "ann"], ["users", "ann", "c1"]],
      ["users", "bob", "c1", "notes"],
      ["users", "ann", "c2", "notes"],
      ["users", "ann", "c1", "main"],
    ];
    for (const space of others) {
      await store.put(space, "k", 1, { text: "card" });
      for (const use of uses(space)) expect((await run("notes", use, ann)).error?.code).toBe("PERMISSION_DENIED");
      expect(await store.get(space, "k")).toMatchObject({ value: 1 });
    }
    for (const use of [...uses(own), ...uses([...own, "below"]), ["reach"]]) {
      expect(await run("notes", use, ann)).toMatchObject({ ok: true });
    }
    for (const space of ["users", null, [...own, 1]]) {
      expect((await run("notes", ["list", space], ann)).error.code).toBe("INVALID_INPUT");
    }

    await run("notes", ["put", own, "k", 3], ann);
    expect(await store.get(own, "k")).toMatchObject({ value: 3 });
    await app.forget({ user: "ann" });
    expect(await store.get(own, "k")).toBeNull();
  });
});

test.each([
  [["users", "ann"], "users/$user"],
  [["users", "ann", "c2", "notes"], "users/$user/*/notes"],
  [["users", "ann", "c1"], "users/$user/$conversation"],
  [["users", "bob", "c1", "notes"], "users/*/$conversation/notes"],
  [["prices", "a/b"], "prices/*"],
  [[], "*"],
])("the refusal of %j names a grant that opens it", async (space, grant) => {
  const notes = { use: "./notes.js", isolation: "inline", permissions: { call: ["store"] } };
  const { app, run } = await startPlugins(FILES, { notes });
  expect((await run("notes", ["list", space], ann)).error.message).toContain(`permissions: { store: ["${grant}"] }`);
  await app.configure("notes", { permissions: { call: ["store"], store: [grant] } });
  expect(await run("notes", ["list", space], ann)).toMatchObject({ ok: true });
});

test("a user's id is never read as a pattern", async () => {
  const permissions = { call: ["store"], store: ["users/$user"] };
  const { run } = await startPlugins(FILES, { notes: { use: "./notes.js", isolation: "inline", permissions } });
  for (const user of ["*", "ann/c1", undefined]) {
    expect((await run("notes", ["list", own], { user })).error.code).toBe("PERMISSION_DENIED");
  }
});
