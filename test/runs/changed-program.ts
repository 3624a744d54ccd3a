import { expect } from "vitest";

export const refusal = { code: "CONFLICT", message: expect.stringContaining('the definition of "pay" has changed') };

/** The run "r" paused before its program changed to print "newer". Only that run needs force, before a deploy and after. */
export async function expectRefusalUntilForced(app: any, deploy: () => Promise<any>) {
  await expect(app.runs.approve("r")).rejects.toMatchObject(refusal);
  await app.run({}, { runId: "later" });
  const next = await deploy();
  await expect(next.runs.approve("r")).rejects.toMatchObject(refusal);
  expect(await next.runs.approve("later")).toMatchObject({ output: "newer" });
  expect(await next.runs.approve("r", { force: true })).toMatchObject({ output: "newer" });
}
