import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../support.js";
import { startPlugins } from "./support.js";

function start(permissions: object, links: Record<string, string> = {}) {
  const code = 'import fs from "node:fs"; export default (path) => fs.readFileSync(path, "utf8");';
  const dir = project({ "p.js": code, "shared/inbox/a.txt": "A", "private/key": "K" });
  for (const [link, target] of Object.entries(links)) symlinkSync(target, join(dir, link));
  const writer = { use: "./p.js", permissions: { write: ["./shared"] } };
  return startPlugins(dir, { writer, other: { use: "./p.js", permissions } });
}

test.each<[string, object, Record<string, string>?]>([
  ["a folder in it", { read: ["./shared/inbox"] }],
  ["a path that does not exist yet", { write: ["./shared/new/out"] }],
  ["a link that is already planted", { read: ["./shared/planted"] }, { "shared/planted": "../private" }],
  ["a link that passes through it", { read: ["./alias"] }, { alias: "shared/planted", "shared/planted": "../private" }],
  ["another name for it", { read: ["./alias/inbox"] }, { alias: "shared" }],
])("a grant is refused if another plugin may write the folder on its way: %s", async (_, permissions, links) => {
  await expect(start(permissions, links)).rejects.toThrow(/"writer" may write \.\/shared, and so could make/);
});

test("two plugins may share a folder whole", async () => {
  const { run } = await start({ read: ["./shared", "./private", "./loop"], write: ["./shared"] }, { loop: "loop" });
  expect(await run("other", "shared/inbox/a.txt")).toMatchObject({ output: "A" });
});

test.each([
  ["read", "./shared/planted"],
  ["read", "./shared/planted/key"],
  ["write", "./shared/planted"],
])("a link that a removed plugin could have left is refused: %s %s", async (grant, path) => {
  const dir = project({ "p.js": "export default () => 1", "shared/inbox/a.txt": "A", "private/key": "K" });
  const only = (permissions: object) => startPlugins(dir, { p: { use: "./p.js", permissions } });
  await (await only({ write: ["./shared"] })).run("p", 1);
  symlinkSync("../private", join(dir, "shared/planted"));
  await expect(only({ [grant]: [path] })).rejects.toThrow(
    /\.\/shared\/planted is a link in a folder that a plugin could/,
  );

  symlinkSync("shared/inbox", join(dir, "own"));
  expect(await (await only({ read: ["./shared", "./own", "./private"] })).run("p", 1)).toMatchObject({ ok: true });
});
