// Servers and accounts as operators set them up: clusters of any size, quotas and permissions.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { describe, expect, it, onTestFinished } from "vitest";
import { openNatsStore } from "#plugins/nats/store.js";
import { freePort } from "../ports.mjs";
import { project, ROOT, start } from "../support.js";
import { natsProcess } from "./binary.mjs";
import { type ServerOptions, startNats } from "./server.js";

const agents = { main: { use: (input: unknown) => input, group: "g" } };
const login = { user: "ana", password: "secret" };
/** Longer than a test may take, so that only a prompt error passes. */
const maxOutage = "1h";

async function serverWith(config: string, options: ServerOptions = {}) {
  const server = await startNats({ config, ...options });
  onTestFinished(() => server.stop());
  return { url: server.url, maxOutage, ...(config.includes("ana") && login) };
}

const account = (jetstream: string) => `accounts { APP { ${jetstream}\n users: [{ user: ana, password: secret }] } }`;
const user = (permissions: string) => `authorization { users: [{ user: ana, password: secret\n ${permissions} }] }`;

/** Submits a run, and gives the settings of the streams that were made for it. */
async function streamsAfterRun(nats: { url: string; user?: string; password?: string; maxBytes?: string }) {
  const worker = await start({ nats, agents }, { groups: ["g"] });
  expect(await (await worker.submit("hello")).result()).toMatchObject({ output: "hello" });
  await worker.close();
  const nc = await connect({ servers: nats.url, user: nats.user, pass: nats.password });
  const streams = await (await jetstreamManager(nc)).streams.list().next();
  await nc.close();
  return streams.map(({ config }) => config);
}

describe("the number of copies", () => {
  it("is one on a lone server that has a cluster's name", async () => {
    const nats = await serverWith("cluster { name: east }");
    expect(await streamsAfterRun(nats)).toMatchObject([{ num_replicas: 1 }, { num_replicas: 1 }]);
    const app = await start({ nats: { ...nats, namespace: "three", replicas: 3 }, agents });
    await expect(app.runs.list()).rejects.toThrow(/non-clustered mode; see nats.replicas/);
  });

  it.each([2, 3])("is %i in a cluster of that many", async (count) => {
    const ports = [];
    for (let i = 0; i < count; i++)
      ports.push({ port: await freePort(), route: `nats://127.0.0.1:${await freePort()}` });
    const cluster = ["--cluster_name", "east", "--routes", ports.map(({ route }) => route).join()];
    for (const { port, route } of ports) {
      const own = ["-a", "127.0.0.1", "-p", `${port}`, "-n", `s${port}`, "-js", "-sd", project()];
      const server = natsProcess([...own, ...cluster, "--cluster", route]);
      await server.start();
      onTestFinished(() => server.kill());
    }
    const streams = await streamsAfterRun({ url: `nats://127.0.0.1:${ports[0]!.port}` });
    expect(streams).toMatchObject([{ num_replicas: count }, { num_replicas: count }]);
  });
});

describe("an account that requires max_bytes", () => {
  it.each([
    ["max_file: 40MB", undefined, 10 * 2 ** 20],
    ["max_file: 40MB, disk_max_stream_bytes: 2MB", undefined, 2 * 2 ** 20],
    ["max_file: 40MB", "15MB", 15 * 2 ** 20],
  ])("with %s and maxBytes %s gets streams that fit", async (limits, maxBytes, max_bytes) => {
    const nats = await serverWith(account(`jetstream { max_bytes_required: true, ${limits} }`));
    expect(await streamsAfterRun({ ...nats, maxBytes })).toMatchObject([{ max_bytes }, { max_bytes }]);
  });

  it("loses no record when the store is full", async () => {
    const nats = await serverWith(account("jetstream { max_bytes_required: true, max_file: 4MB }"));
    const store = await openNatsStore({ ...nats, namespace: "full", maxOutage: 30_000 });
    onTestFinished(() => store.close());
    const text = "x".repeat(100_000);
    const fill = async () => {
      for (let i = 0; i < 20; i++) await store.put(["a"], `${i}`, text);
    };
    await expect(fill()).rejects.toThrow(/maximum bytes exceeded/);
    expect((await store.get(["a"], "0"))?.value).toBe(text);
    await store.delete(["a"], "0");
    expect(await store.put(["a"], "new", text)).toBeGreaterThan(0);
  });
});

describe("missing JetStream", () => {
  it.each([
    ["account", account(""), true],
    ["server", "cluster { name: east }", false],
  ])("is blamed on the %s", async (where, config, jetstream) => {
    const app = await start({ nats: await serverWith(config, { jetstream }), agents });
    await expect(app.request("main")).rejects.toThrow(`the NATS ${where} has no JetStream`);
  });
});

describe("permissions", () => {
  const documented = readFileSync(join(ROOT, "docs/nats.md"), "utf8").match(/```conf\n(.*?)```/s)![1]!;

  it("as the docs list them are enough", async () => {
    const quota = "jetstream { max_bytes_required: true, max_file: 100MB }";
    const nats = await serverWith(account(quota).replace("secret", () => `secret\n${documented}`));
    const [worker, app] = [await start({ nats, agents }, { groups: ["g"] }), await start({ nats, agents })];
    const large = "x".repeat(1_500_000);
    expect(await app.request("main", large)).toHaveLength(large.length);
    const { runId, result } = await app.submit("hello");
    expect(await result()).toMatchObject({ output: "hello" });
    expect((await app.runs.list()).runs).toHaveLength(2);
    await app.runs.delete(runId);
    await Promise.all([app.close(), worker.close()]);
    expect(JSON.stringify([worker.logs, app.logs])).not.toMatch(/violation|may not/i);
  });

  it.each([
    ["subscribe", "conclave.default.call.main"],
    ["subscribe", "_INBOX.>"],
    ["publish", "conclave.default.presence"],
    ["publish", "conclave.default.node.>"],
  ])("that refuse to %s to %s stop a worker's start", async (action, subject) => {
    const nats = await serverWith(user(`permissions { ${action} { deny: "${subject}" } }`));
    await expect(start({ nats, agents, store: "memory" }, { groups: ["g"] })).rejects.toMatchObject({
      code: "PERMISSION_DENIED",
      message: expect.stringContaining(`may not ${action} to "${subject.replace(">", "")}`),
    });
  });

  it.each(["conclave.default.call.main", "conclave.default.body.>", "conclave.default.store.>", "$JS.API.>"])(
    "that refuse %s fail the call that needs it",
    async (subject) => {
      const nats = await serverWith(user(`permissions { publish { deny: "${subject}" } }`));
      await start({ nats, agents, store: "memory" }, { groups: ["g"] });
      const app = await start({ nats, agents });
      await expect(app.request("main", "x".repeat(1_500_000))).rejects.toMatchObject({
        code: "PERMISSION_DENIED",
        message: expect.stringContaining(`may not publish to "${subject.replace(">", "")}`),
      });
    },
  );
});
