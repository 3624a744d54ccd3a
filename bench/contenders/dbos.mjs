import { DBOS } from "@dbos-inc/dbos-sdk";
import { increment } from "../work.mjs";

/** Quicker than its default, which also keeps dates and maps. */
const PLAIN_JSON = {
  name: () => "json",
  stringify: (value) => JSON.stringify(value),
  parse: (text) => JSON.parse(text ?? "null"),
};

export async function postgres({ postgresUrl }) {
  const steps = Array.from({ length: 10 }, (_, i) =>
    DBOS.registerStep(async (value) => increment(value), { name: `step${i}` }),
  );
  async function pipeline(input) {
    let value = input;
    for (const step of steps) value = await step(value);
    return value;
  }
  const run = DBOS.registerWorkflow(pipeline, { name: "pipeline" });
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl: postgresUrl,
    systemDatabasePoolSize: 20,
    serializer: PLAIN_JSON,
    enableOTLP: false,
    tracingEnabled: false,
    logLevel: "error",
  });
  await DBOS.launch();
  return Object.assign((input) => run(input), { close: () => DBOS.shutdown() });
}
