import { join } from "node:path";
import Database from "libsql";
import { expect, it } from "vitest";
import { cli, project } from "../support.js";

it("keeps memories beside the config by default, and refuses them in a newer format", async () => {
  const cwd = project({
    "conclave.yaml": "agents:\n  main: { use: recall }\n",
    "remember.json": '{ "op": "remember", "text": "green tea" }',
    "search.json": '{ "op": "search", "text": "tea" }',
  });
  const run = (input: string) => cli(["run", "--input", input, "--conversation", "chat"], { cwd });
  await run("remember.json");
  expect((await run("search.json")).stdout).toContain("green tea");

  new Database(join(cwd, ".conclave/store.db")).exec("PRAGMA user_version = 2");
  expect(await run("search.json")).toMatchObject({ code: 1, stderr: expect.stringContaining("upgrade Conclave") });
});
