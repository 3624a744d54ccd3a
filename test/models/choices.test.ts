import { expect, test } from "vitest";
import { echo, startApp } from "../agent/helpers.js";

test.each([
  ["billing: Charges", "billing"],
  ["- billing: Charges (has the conversation so far)", "billing"],
  ['{"category":"billing","reason":"not tech"}', "billing"],
  ['{"reason":"it is not tech","category":"billing"}', "billing"],
  ["The category is **billing**. It is no tech fault.", "billing"],
  ["billing\n\nThe user was charged twice.", "billing"],
  ["none: not billing", "human"],
  ["billing: Charges\ntech: Faults", "human"],
  ["billing or tech", "human"],
])("a router's model that answers %j has chosen %s", async (text, agent) => {
  const routes = { billing: { description: "Charges" }, tech: { description: "Faults" } };
  const plugins = { llm: { use: () => ({ text }) }, billing: echo, tech: echo, human: echo };
  const app = await startApp(plugins, { mode: "router", model: "llm", routes, fallback: "human" });
  expect(await app.run("hm")).toMatchObject({ details: { agent } });
});
