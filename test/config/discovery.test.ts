import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project, start, startProject } from "../support.js";

const folder = (path: string, manifest: object, code = "export default (_, ctx) => ctx.name") => ({
  [`${path}/manifest.json`]: JSON.stringify({ version: "1.2.0", entry: "main.mjs", ...manifest }),
  [`${path}/main.mjs`]: code,
});
const DISCOVER = "discover: { folders: [./plugins] }\n";

test("plugins in a folder are found by their manifests, with case and namespace kept", async () => {
  const app = await startProject({
    "conclave.yaml": DISCOVER,
    ...folder("plugins/a", { name: "math.add", description: "Adds" }),
    ...folder("plugins/b", { name: "Math.add" }),
    "plugins/notes.txt": "not a plugin",
  });
  expect([await app.request("math.add"), await app.request("Math.add")]).toEqual(["math.add", "Math.add"]);
  expect(app.plugins()[0]).toMatchObject({
    name: "math.add",
    version: "1.2.0",
    description: "Adds",
    isolation: "process",
  });
});

test("a disabled plugin's code never runs", async () => {
  const code =
    "import fs from 'node:fs'; fs.writeFileSync(new URL('./ran', import.meta.url), ''); export default () => 1";
  const app = await startProject({
    "conclave.yaml": `${DISCOVER}plugins:\n  off: { isolation: inline }`,
    ...folder("plugins/a", { name: "off", enabled: false }, code),
  });
  await expect(app.request("off")).rejects.toMatchObject({ code: "UNAVAILABLE", message: '"off" is disabled' });
  expect(existsSync(join(app.dir, "plugins/a/ran"))).toBe(false);
  await app.enable("off");
  expect(existsSync(join(app.dir, "plugins/a/ran"))).toBe(true);
});

test("a manifest only asks for permissions; the config grants them", async () => {
  const files = {
    ...folder(
      "plugins/a",
      { name: "nosy", permissions: { call: ["other"] } },
      "export default (_, ctx) => ctx.request('other')",
    ),
    ...folder("plugins/b", { name: "other" }),
  };
  const asking = await startProject({ "conclave.yaml": DISCOVER, ...files });
  await expect(asking.request("nosy")).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  expect(asking.logs[0].msg).toMatch(/"nosy" asks for permissions that the config does not grant/);
  const granted = await startProject({
    "conclave.yaml": `${DISCOVER}plugins:\n  nosy: { permissions: { call: [other] } }`,
    ...files,
  });
  expect(await granted.request("nosy")).toBe("other");
});

test.each([
  [
    "two folders",
    { "conclave.yaml": DISCOVER, ...folder("plugins/a", { name: "x" }), ...folder("plugins/b", { name: "x" }) },
    /both .*plugins\/a and .*plugins\/b/,
  ],
  [
    "a folder and the file",
    { "conclave.yaml": `${DISCOVER}plugins:\n  x: calculator`, ...folder("plugins/a", { name: "x" }) },
    /plugins.x.use: .*both this entry and .*plugins\/a/,
  ],
])("a name given by %s is an error that names both", async (_, files, message) => {
  await expect(startProject(files)).rejects.toThrow(message);
});

test.each([
  [{ name: "x", entyr: "main.mjs" }, /manifest.json: entyr: unknown key; did you mean "entry"/],
  [{ name: "x", entry: "../../conclave.yaml" }, /must be inside the plugin's folder/],
])("the faulty manifest %o stops the start", async (manifest, message) => {
  await expect(startProject({ "conclave.yaml": DISCOVER, ...folder("plugins/a", manifest) })).rejects.toThrow(message);
});

test("packed plugins installed with npm are found, run sandboxed, and keep their own versions of a package", async () => {
  const packed = (name: string, version: string) => ({
    [`${name}/package.json`]: JSON.stringify({
      name,
      version: "1.0.0",
      type: "module",
      conclave: "./plugin.js",
      dependencies: { helper: version },
      bundleDependencies: true,
    }),
    [`${name}/plugin.js`]: `import { readFileSync } from "node:fs"; import version from "helper";
      export default (file) => (file ? readFileSync(file, "utf8") : { version, pid: process.pid });`,
    [`${name}/node_modules/helper/package.json`]: JSON.stringify({ name: "helper", version }),
    [`${name}/node_modules/helper/index.js`]: `module.exports = "${version}"`,
  });
  const dir = project({
    ...packed("old-plugin", "1.0.0"),
    ...packed("new-plugin", "2.0.0"),
    "app/package.json": "{}",
    "app/conclave.yaml": "",
    "app/.env": "KEY=1",
  });
  const npm = (cwd: string, ...args: string[]) =>
    execFileSync("npm", [...args, "--offline", "--silent", "--no-audit"], { cwd: join(dir, cwd) });
  npm(".", "pack", "./old-plugin", "./new-plugin");
  npm("app", "install", "../old-plugin-1.0.0.tgz", "../new-plugin-1.0.0.tgz");

  const app = await start(join(dir, "app/conclave.yaml"));
  const replies = [await app.request<any>("old-plugin"), await app.request<any>("new-plugin")];
  expect(replies.map(({ version }) => version)).toEqual(["1.0.0", "2.0.0"]);
  expect(replies[0].pid).not.toBe(process.pid);
  await expect(app.request("old-plugin", join(dir, "app/.env"))).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
});

test.each([
  ["", []],
  ["plugins: { listener: { permissions: { events: [message.received] } } }", ["secret"]],
])("an installed package hears events only if the config names it (%j)", async (named, heard) => {
  const app = await startProject({
    "conclave.yaml": `${named}\nagents: { main: calculator }`,
    "package.json": '{ "dependencies": { "listener": "1" } }',
    "node_modules/listener/package.json": '{ "name": "listener", "conclave": "index.mjs" }',
    "node_modules/listener/index.mjs": `const heard = [];
      export default { on: { "message.received": ({ input }) => input && heard.push(input) }, execute: () => heard };`,
  });
  await app.run("secret");
  await new Promise(setImmediate);
  expect(await app.request("listener")).toEqual(heard);
});
