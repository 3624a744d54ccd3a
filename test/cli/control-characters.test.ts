import { expect, test } from "vitest";
import { cli, project } from "../support.js";

const FILES = {
  "conclave.yaml": "agents:\n  main: { use: ./main.mjs, isolation: inline }",
  "main.mjs": "export default (input) => { throw new Error(input) };",
  "rows.csv": "text\nhello\n",
};
const TEXT = "a\x1b]0;title\x07\x9b2Jb";
const CONTROL = /[^\P{Cc}\n]/u;

test("no command passes a user's control characters to the terminal", async () => {
  const cwd = project(FILES);
  const ids = ["--run-id", TEXT, "--user", TEXT, "--conversation", TEXT];
  for (const args of [
    ["run", TEXT, ...ids],
    ["run", "--batch", "rows.csv", "--run-id", `${TEXT}2`],
    ["run", `--${TEXT}`],
    ["runs"],
    ["trace", TEXT],
    ["trace", `${TEXT}3`],
  ]) {
    const { stdout, stderr } = await cli([...args, "--log-level", "warn"], { cwd });
    expect(stdout + stderr).toContain("title");
    expect(stdout + stderr).not.toMatch(CONTROL);
  }
  const { stdout } = await cli(["runs", "--json"], { cwd });
  expect(stdout).not.toMatch(CONTROL);
  expect(JSON.parse(stdout)).toContainEqual(expect.objectContaining({ id: TEXT, input: TEXT }));
}, 120_000);
