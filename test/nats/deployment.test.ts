import { spawnSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { parse, parseDocument } from "yaml";
import { freePort } from "../ports.mjs";
import { cli, project, ROOT, spawnCli, until, writeFiles } from "../support.js";
import { natsProcess } from "./binary.mjs";
import { startNats } from "./server.js";
import { startWorker } from "./support.js";

describe.each([
  { name: "support", args: ["--batch", "tickets.csv", "--field", "text"] },
  { name: "report", args: ["tickets.csv"], writes: "out/report.md" },
  { name: "debate", args: ["--batch", "questions.csv", "--field", "question"] },
])("the $name example", ({ name, args, writes }) => {
  it("gives the same results in memory and over NATS with two workers", async () => {
    const server = await startNats();
    onTestFinished(() => server.stop());
    const cwd = project();
    cpSync(join(ROOT, "examples", name), cwd, { recursive: true });
    // Neighbours get different groups, so that calls cross between the workers too.
    const config = parseDocument(readFileSync(join(cwd, "conclave.yaml"), "utf8"));
    for (const [i, agent] of Object.keys(config.toJS().agents).entries()) {
      config.setIn(["agents", agent, "group"], i % 2 ? "odd" : "even");
    }
    writeFiles(cwd, { "conclave.yaml": String(config) });
    const options = { cwd, env: { LLM_BASE_URL: "" } };
    const run = async (...flags: string[]) => {
      const { code, stdout, stderr } = await cli(["run", ...args, "--json", ...flags], options);
      expect(code, stderr).toBe(0);
      // Ids and timings are all that may differ.
      const plain = (key: string, value: unknown) =>
        /^(runId|conversation|duration|startedAt)$/.test(key) ? undefined : value;
      // The desk's reply quotes its run's id.
      const parseLine = (line: string) => JSON.parse(line.replaceAll(JSON.parse(line).runId, "<id>"), plain);
      const results = stdout.split("\n").filter(Boolean).map(parseLine);
      return { results, written: writes && readFileSync(join(cwd, writes), "utf8") };
    };

    const local = await run();
    const nats = ["--nats", server.url];
    await Promise.all(["odd", "even"].map((group) => startWorker(["--group", group, ...nats], options)));
    expect(local.results.length).toBeGreaterThan(0);
    expect(await run(...nats)).toEqual(local);
  });
});

describe("docker-compose.yml", () => {
  it("has commands and health checks that work together, run as local processes", async () => {
    const [natsPort, monitorPort, frontPort] = [await freePort(), await freePort(), await freePort()];
    const local = {
      "nats://nats": "nats://127.0.0.1",
      "0.0.0.0": "127.0.0.1",
      "/app/": ROOT,
      "/data": project(),
      4222: natsPort,
      8222: monitorPort,
      3000: frontPort,
    };
    const text = readFileSync(join(ROOT, "docker-compose.yml"), "utf8")
      .replace(RegExp(Object.keys(local).join("|"), "g"), (found) => String((local as any)[found]))
      .replace(/\$\$|\$\{(\w+)[^}]*\}/g, (_, name) => (name ? `secret-${name}` : "$"));
    const { services, configs } = parse(text, { merge: true });
    const { nats, front, worker } = services;
    for (const port of [...nats.ports, ...front.ports]) expect(port).toMatch(/^127\.0\.0\.1:/);

    const server = natsProcess([...nats.command, "--addr", "127.0.0.1"]);
    await server.start();
    onTestFinished(() => server.kill());
    expect((await fetch(nats.healthcheck.test.at(-1))).ok).toBe(true);
    const cwd = project({ "conclave.yaml": configs.project.content });
    const replicas = Array.from({ length: worker.deploy.replicas }, () =>
      spawnCli(worker.command, { cwd, env: worker.environment }).printed(/ready/),
    );
    await Promise.all([...replicas, spawnCli(front.command, { cwd, env: front.environment }).printed(/listening/)]);
    expect(spawnSync(process.execPath, front.healthcheck.test.slice(2)).status).toBe(0);
    expect((await cli(worker.healthcheck.test.slice(2), { cwd, env: worker.environment })).code).toBe(0);

    const api = async (path: string, body?: object): Promise<any> => {
      const headers = { authorization: "Bearer secret-CONCLAVE_TOKEN", "content-type": "application/json" };
      const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
      return (await fetch(`http://127.0.0.1:${frontPort}${path}`, request)).json();
    };
    const input = "A farmer has 37 sheep and 18 goats. How many animals does the farmer have altogether?";
    const direct = await api("/v1/runs", { input });
    expect(JSON.stringify(direct.output)).toContain("55");
    const { runId } = await api("/v1/runs", { input, mode: "queue" });
    expect(await until(async () => (await api(`/v1/runs/${runId}`)).result)).toMatchObject({ output: direct.output });
  });
});
