// Run by .ci/steps/sandbox-clients, which installs the packages.
import { execFileSync, spawn } from "node:child_process";
import dns from "node:dns";
import { once } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { createServer } from "node:https";
import { createServer as createTcpServer, type Server } from "node:net";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { project } from "../../support.js";
import { actions, runsProgram, startPlugins } from "../../workers/support.js";

const MODULES = join(process.env.SANDBOX_CLIENTS as string, "node_modules");
const REQUEST =
  "req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=x -addext subjectAltName=DNS:localhost,DNS:api.test";
const pem = execFileSync("openssl", REQUEST.split(" "), { stdio: "pipe", encoding: "utf8" });

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as any).port;
}

function serveApi(): Promise<number> {
  const server = createServer({ key: pem, cert: pem }, (request, response) =>
    response.setHeader("content-type", "application/json").end(JSON.stringify({ id: request.url })),
  );
  onTestFinished(() => void server.close());
  return listen(server);
}

function installed(files: Record<string, string>): string {
  const dir = project({ ...files, "ca.pem": pem.slice(pem.indexOf("-----BEGIN CERT")) });
  symlinkSync(MODULES, join(dir, "node_modules"));
  for (const name of ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"]) vi.stubEnv(name, join(dir, "ca.pem"));
  return dir;
}

const CLIENTS = actions(
  `fetch: async (_, at) => (await (await fetch("https://" + at + "/a")).json()).id,
   axios: async (_, at) => (await axios.get("https://" + at + "/a")).data.id,
   openai: async (_, at) => (await new OpenAI({ apiKey: "k", baseURL: "https://" + at, maxRetries: 0 }).models.retrieve("m")).id,
   stripe: async (_, at) => (await new Stripe("k", { host: at.split(":")[0], port: at.split(":")[1], maxNetworkRetries: 0 }).charges.retrieve("c")).id,
   async pg(_, at) {
     const client = new pg.Client("postgres://postgres@" + at + "/postgres");
     await client.connect();
     return (await client.query("select 6 * 7 as n").finally(() => client.end())).rows[0].n;
   }`,
  'import axios from "axios"; import OpenAI from "openai"; import Stripe from "stripe"; import pg from "pg";',
);

let postgres: { port: number; stop(): void };
beforeAll(async () => {
  const probe = createTcpServer();
  const port = await listen(probe);
  await once(probe.close(), "close");
  const server = spawn(process.execPath, [join(MODULES, ".bin/pglite-server"), "--host=127.0.0.1", `--port=${port}`]);
  postgres = { port, stop: () => server.kill("SIGKILL") };
  await new Promise((resolve) => server.stdout.on("data", (line) => /listening/i.test(line) && resolve(null)));
});
afterAll(() => postgres.stop());
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

describe.each(["bubblewrap", "unshare", "landlock"])("under %s", (sandbox) => {
  test("Node's clients reach listed hosts, and check their certificates themselves", async () => {
    vi.stubEnv("CONCLAVE_SANDBOX", sandbox);
    const [port, other] = [await serveApi(), await serveApi()];
    const network = [`localhost:${port}`, `127.0.0.1:${port}`, `127.0.0.1:${postgres.port}`];
    const { run, logs } = await startPlugins(installed({ "p.js": CLIENTS }), {
      p: { use: "./p.js", permissions: { network, env: ["NODE_EXTRA_CA_CERTS"] } },
    });
    const outputs = { fetch: "/a", axios: "/a", openai: "/models/m", stripe: "/v1/charges/c" };
    for (const [client, output] of Object.entries(outputs)) {
      expect(await run("p", [client, `localhost:${port}`]), client).toMatchObject({ output });
      expect(await run("p", [client, `localhost:${other}`]), client).toMatchObject({ ok: false });
    }
    expect(JSON.stringify(logs)).toContain(`may not reach localhost:${other}`);
    expect((await run("p", ["axios", `127.0.0.1:${port}`])).error.message).toContain("does not match certificate");
    expect(await run("p", ["pg", `127.0.0.1:${postgres.port}`])).toMatchObject({ output: 42 });
    expect(await run("p", ["pg", `localhost:${postgres.port}`])).toMatchObject({
      error: { code: "PERMISSION_DENIED" },
    });
  });

  test.skipIf(sandbox === "landlock")("Python reaches a listed host, and no other", async () => {
    vi.stubEnv("CONCLAVE_SANDBOX", sandbox);
    const port = await serveApi();
    vi.spyOn(dns.promises, "lookup").mockResolvedValue([{ address: "127.0.0.1", family: 4 }] as any);
    const permissions = { network: [`api.test:${port}`], env: ["SSL_CERT_FILE"] };
    const { run } = await startPlugins(installed({}), { p: { use: runsProgram, permissions } });
    const python = existsSync("/usr/bin/python3") ? "/usr/bin/python3" : "python3";
    const script = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())";
    const get = async (host: string) => (await run("p", [python, "-c", script, `https://${host}:${port}/a`])).output;
    expect(await get("api.test")).toMatchObject({ out: '{"id":"/a"}\n', denials: [] });
    expect(await get("other.test")).toMatchObject({ code: 1, denials: [expect.stringContaining("other.test")] });
  });

  test("sharp works under `addons`, and reads only what is granted", async () => {
    vi.stubEnv("CONCLAVE_SANDBOX", sandbox);
    const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"/>';
    const code =
      'import sharp from "sharp"; export default async (file) => (await sharp(file).resize(10).toFile("out/a.png")).height;';
    const { run } = await startPlugins(installed({ "p.js": code, "in/a.svg": svg, "b.svg": svg }), {
      p: { use: "./p.js", permissions: { addons: true, read: ["./in"], write: ["./out"] } },
    });
    expect(await run("p", "in/a.svg")).toMatchObject({ output: 5 });
    expect(await run("p", "b.svg")).toMatchObject({ ok: false });
  });

  // Its prebuilt binaries need Node 22.
  test.skipIf(process.version.startsWith("v20"))(
    "better-sqlite3 works under `addons`, and opens only what is granted",
    async () => {
      vi.stubEnv("CONCLAVE_SANDBOX", sandbox);
      const code = `import Database from "better-sqlite3";
      export default (file) => new Database("data/a.db").exec("pragma journal_mode = wal; attach '" + file + "' as b; create table b.t (n); insert into t values (7)").prepare("select n from t").get().n;`;
      const dir = installed({ "p.js": code });
      const { run } = await startPlugins(dir, {
        p: { use: "./p.js", permissions: { addons: true, read: ["./data"], write: ["./data"] } },
      });
      expect(await run("p", "data/b.db")).toMatchObject({ output: 7 });
      expect(await run("p", "b.db")).toMatchObject({ ok: false });
      expect(existsSync(join(dir, "b.db"))).toBe(false);
    },
  );
});
