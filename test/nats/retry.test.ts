import { afterAll, expect, test } from "vitest";
import { startNats } from "./server.js";
import { deployment } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

const DOWN = `let calls = 0;
export default () => { throw Object.assign(new Error("call " + ++calls), { code: "UNAVAILABLE" }); };`;

test("a failure that retry gave up on in one process is not tried again in another", async () => {
  const middleware = [{ use: "retry", config: { delay: 1 } }];
  const agents = {
    main: { mode: "pipeline", stages: ["desk"], middleware },
    desk: { mode: "pipeline", stages: ["down"], group: "desks" },
    down: { use: "./down.mjs", isolation: "inline", group: "desks", middleware },
  };
  const { front, worker } = deployment({ nats: server.fresh(), agents }, { "down.mjs": DOWN });
  await worker("desks");
  const { error } = await (await front()).run({}, { agent: "main" });
  expect(error).toMatchObject({ tries: 3, message: expect.stringMatching(/call 3 \(tried 3 times\)$/) });
});
