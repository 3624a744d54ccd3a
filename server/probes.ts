import { setTimeout as sleep } from "node:timers/promises";
import type { Conclave } from "../index.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { HttpError } from "./errors.js";
import { Health } from "./schemas.js";

const PROBE_TIMEOUT = 2000;
const OK = { status: "ok" } as const;

/** `needed` names the plugins without which this process is of no use. */
export function probeEndpoints(app: Conclave, closing: AbortSignal, needed: () => string[]): Endpoint[] {
  const probing = { method: "GET", role: "public", response: Health } as const;
  return [
    endpoint({
      ...probing,
      url: "/healthz",
      name: "getHealth",
      summary: "Whether the process answers",
      handle: async () => OK,
    }),
    endpoint({
      ...probing,
      url: "/readyz",
      name: "getReadiness",
      summary: "Whether it can take runs",
      async handle() {
        if (closing.aborted) throw unready("the server is shutting down");
        if (app.cluster?.connected === false) throw unready("NATS is out of reach");
        await probe("the store", async () => (await app.store()).get(["health"], "probe"));
        // Describing a plugin retries its start. No run would do so, since a load balancer sends none to an unready
        // server.
        for (const name of needed().filter((each) => app.plugin(each)?.state === "failed")) {
          await probe(name === app.entry ? "the entry agent" : "a plugin", () => app.describe(name));
        }
        return OK;
      },
    }),
  ];
}

/** The cause is left out, since this answer needs no token. */
async function probe(what: string, check: () => Promise<unknown>): Promise<void> {
  const passed = check().then(
    () => true,
    () => false,
  );
  if (await Promise.race([passed, sleep(PROBE_TIMEOUT, false, { ref: false })])) return;
  throw unready(`${what} is not ready`);
}

const unready = (why: string) => new HttpError(503, "UNAVAILABLE", why);
