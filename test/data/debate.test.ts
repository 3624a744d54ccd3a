import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLI, project, ROOT } from "../support.js";

test("fitted weights reach 73.5% on MMLU-Pro with at most 3 calls a question", () => {
  const commands = readFileSync(join(ROOT, "test/data/mmlu-pro.sh"), "utf8");
  const env = { ...process.env, NODE: process.execPath, CLI, DATA: join(ROOT, "../shared/data/mmlu-pro") };
  const script = `conclave() { "$NODE" "$CLI" "$@" --json; }\n${commands}`;
  const stdout = execFileSync("sh", ["-ec", script], { cwd: project(), env, encoding: "utf8" });
  const { total, accuracy, calls, fit, debate } = JSON.parse(stdout);

  expect([total, fit.rows, fit.overlap]).toEqual([5060, 5060, 0]);
  expect(accuracy).toBeGreaterThanOrEqual(0.735);
  expect(calls / total).toBeLessThanOrEqual(3);
  expect(debate.versusBest.gained).toBeGreaterThan(debate.versusBest.lost);
});
