import { createHash } from "node:crypto";
import dns from "node:dns";
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer, type Server } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Sandbox } from "#workers/sandbox/index.js";
import { answer } from "#workers/sandbox/network/dns.js";
import { HostList, Refusal } from "#workers/sandbox/network/hosts.js";
import { actions, runsProgram, startPlugins, withPackages } from "./support.js";

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

async function listen(server: Server, host = "127.0.0.1") {
  const seen = { port: 0, contacts: 0 };
  onTestFinished(() => void server.close());
  await once(server.on("connection", () => seen.contacts++).listen(0, host), "listening");
  seen.port = (server.address() as any).port;
  return seen;
}

const web = () => listen(createHttpServer((request, response) => response.end(`hello ${request.headers.host}`)));
/** Speaks first, and gives the hash of what it was sent once the client has finished. */
const hasher = () =>
  listen(
    createServer({ allowHalfOpen: true }, (socket) => {
      socket.write("hi ");
      socket.pipe(createHash("sha1").setEncoding("hex")).pipe(socket);
    }),
  );
const HASH = `hi ${createHash("sha1").update(Buffer.alloc(8e6, "ab")).digest("hex")}`;

/** A shared key needs no certificate, and only the two ends know it. */
const PSK = { ciphers: "PSK+HIGH", maxVersion: "TLSv1.2" } as const;
const secure = () =>
  listen(
    createTlsServer({ ...PSK, ALPNProtocols: ["x"], pskCallback: () => Buffer.from("0123456789abcdef") }, (socket) =>
      socket.end(`${(socket as any).servername} ${socket.alpnProtocol}`),
    ),
  );

const IMPORTS = `import net from "node:net"; import tls from "node:tls"; import http from "node:http"; import fs from "node:fs";
  import dns from "node:dns/promises"; import { text } from "node:stream/consumers";`;
const CLIENTS = `fetch: async (_, url) => (await fetch(url)).text(),
  http: (_, url) => new Promise((resolve, reject) => http.get(url, (response) => resolve(text(response))).on("error", reject)),
  upload: (_, port) => text(net.connect(port, "127.0.0.1").end(Buffer.alloc(8e6, "ab"))),
  tls: (_, port) => text(tls.connect({ ...${JSON.stringify(PSK)}, host: "localhost", port, servername: "localhost", ALPNProtocols: ["x"],
    checkServerIdentity() {}, pskCallback: () => ({ identity: "a", psk: Buffer.from("0123456789abcdef") }) })),
  resolved: async (_, port) => actions.fetch(_, "http://" + (await dns.lookup("localhost", 4)).address + ":" + port),
  many: async (_, url) => new Set(await Promise.all(Array.from({ length: 150 }, () => actions.fetch(_, url)))).size,
  code: (_, port) => new Promise((resolve) => net.connect(port, "127.0.0.1").on("error", ({ code }) => resolve(code)))`;
const FILES = {
  "p.mjs": actions(`${CLIENTS}, garble() { fs.writeSync(6, '{"cmd":"NODE_HANDLE"}\\nnot JSON\\n'); }`, IMPORTS),
  "main.mjs": `import act from "./p.mjs"; process.stdout.write(String(await act(JSON.parse(process.argv[2]))));`,
};
const denied = (text: string) => ({ error: { code: "PERMISSION_DENIED", message: expect.stringContaining(text) } });

describe("a list of hosts", () => {
  const PUBLIC = { address: "93.184.216.34", family: 4 };
  const allows = (listed: string, host: string, port: number) => new HostList([listed]).has(host, port);

  test("matches names and ports as the http tool does", () => {
    const yes = [
      ["a.test", "A.test.", 443],
      ["a.test", "a.test", 80],
      ["a.test:5432", "a.test", 5432],
      ["*.a.test", "x.y.a.test", 443],
      ["[::1]:9", "0:0::1", 9],
      ["bücher.test", "xn--bcher-kva.test", 443],
    ] as const;
    const no = [
      ["a.test", "a.test", 22],
      ["https://a.test", "a.test", 80],
      ["a.test:5432", "a.test", 443],
      ["*.a.test", "a.test", 443],
      ["*.a.test", "xa.test", 443],
      ["*.a.test", "x.a.test", 4430],
      ["a.test", "b.test@a.test", 443],
      ["a.test", "a.test/x", 443],
    ] as const;
    expect(yes.filter(([listed, host, port]) => !allows(listed, host, port))).toEqual([]);
    expect(no.filter(([listed, host, port]) => allows(listed, host, port))).toEqual([]);
  });

  // Addresses are only chosen here. Nothing is connected to.
  test.each([
    ...["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"],
    ...["::1", "::", "fe80::1", "fd00::1", "::ffff:127.0.0.1", "::ffff:a00:1", "64:ff9b::a00:1", "2002:a00:1::"],
  ])("never lets a wildcard lead to %s, though the name itself may", async (address) => {
    const found = { address, family: address.includes(":") ? 6 : 4 };
    const choose = (listed: string[], ...all: object[]) =>
      new HostList(listed, async () => all as any).addressesOf("x.a.test", 443);
    await expect(choose(["*.a.test"], found)).rejects.toThrow(Refusal);
    expect(await choose(["*.a.test"], found, PUBLIC)).toEqual([PUBLIC]);
    expect(await choose(["*.a.test", "x.a.test"], found)).toEqual([found]);
  });

  test("never looks up a name that is not listed", async () => {
    const resolve = vi.fn();
    await expect(new HostList(["a.test"], resolve).addressesOf("secret.b.test", 443)).rejects.toThrow(Refusal);
    expect(resolve).not.toHaveBeenCalled();
  });

  test("has its syntax checked with the config", async () => {
    const plugins = { p: { use: "./p.mjs", permissions: { network: ["a.test/path"] } } };
    await expect(startPlugins(FILES, plugins)).rejects.toThrow("must be a host such as");
  });

  test("gives no reply to a lookup that is cut short", () => {
    const query = Buffer.from("000101000001000000000000016104746573740000010001", "hex");
    expect(answer(query, () => "127.0.0.9")?.subarray(-4)).toEqual(Buffer.from([127, 0, 0, 9]));
    for (let size = 0; size < query.length; size++)
      expect(answer(query.subarray(0, size), () => "127.0.0.9")).toBeUndefined();
  });
});

describe("a Node plugin with a list", () => {
  const start = (network: string[]) =>
    startPlugins(FILES, { p: { use: "./p.mjs", permissions: { network } }, bare: "./p.mjs" });

  test("reaches listed hosts with any client, and is told how to reach others", async () => {
    const [a, b, tcp, tls] = await Promise.all([web(), web(), hasher(), secure()]);
    const { run, logs } = await start([`localhost:${a.port}`, `127.0.0.1:${tcp.port}`, `localhost:${tls.port}`]);
    for (const client of ["fetch", "http"]) {
      expect(await run("p", [client, `http://localhost:${a.port}`])).toMatchObject({
        output: `hello localhost:${a.port}`,
      });
      for (const host of [`localhost:${b.port}`, `127.0.0.1:${a.port}`]) {
        const message = `may not reach ${host}; to allow it, set permissions: { network: ["${host}"] }`;
        expect(await run("p", [client, `http://${host}`])).toMatchObject(denied(message));
        expect(JSON.stringify(logs)).toContain(`may not reach ${host}`);
      }
    }
    expect(await run("bare", ["fetch", `http://localhost:${b.port}`])).toMatchObject(denied(`["localhost:${b.port}"]`));
    expect(b.contacts).toBe(0);
    expect(await run("p", ["upload", tcp.port])).toMatchObject({ output: HASH });
    expect(await run("p", ["tls", tls.port])).toMatchObject({ output: "localhost x" });
    expect(await run("p", ["resolved", a.port])).toMatchObject({ output: expect.stringContaining("hello") });
    expect(await run("p", ["many", `http://localhost:${a.port}`])).toMatchObject({ output: 1 });
  });

  test("gets the system's own error from a host that is down", async () => {
    const server = createServer();
    const { port } = await listen(server);
    const { run } = await start([`127.0.0.1:${port}`]);
    await run("p", "garble");
    server.close();
    expect(await run("p", ["code", port])).toMatchObject({ output: "ECONNREFUSED" });
  });

  test("gets its list without a sandbox of the system if Node can deny the network, and otherwise does not start", async () => {
    vi.stubEnv("CONCLAVE_SANDBOX", "none");
    const [a, b] = await Promise.all([web(), web()]);
    const started = start([`127.0.0.1:${a.port}`]);
    if (!process.allowedNodeEnvironmentFlags.has("--allow-net"))
      return expect(started).rejects.toThrow("cannot enforce");
    const { run } = await started;
    expect(await run("p", ["fetch", `http://127.0.0.1:${a.port}`])).toMatchObject({ ok: true });
    expect(await run("p", ["fetch", `http://127.0.0.1:${b.port}`])).toMatchObject(denied("network: ["));
  });

  test.runIf(process.platform === "linux")(
    "cannot turn a socket that it was given elsewhere, even from an addon",
    async () => {
      const [a, b] = await Promise.all([web(), web()]);
      const code = `import koffi from "koffi"; import net from "node:net"; import { once } from "node:events";
      export default async ([listed, other]) => {
        const socket = net.connect(listed, "127.0.0.1"); await once(socket, "connect");
        const connect = koffi.load("libc.so.6").func("int connect(int, void *, int)");
        const addresses = [Buffer.alloc(16), Buffer.from([2, 0, other >> 8, other & 255, 127, 0, 0, 1, ...Buffer.alloc(8)])];
        return addresses.map((address) => (connect(socket._handle.fd, address, 16) ? koffi.errno() : 0))[0];
      };`;
      const entry = (network: unknown) => ({ use: "./p.mjs", permissions: { addons: true, network } });
      const { run } = await startPlugins(withPackages({ "p.mjs": code }, ["koffi"]), {
        listed: entry([`127.0.0.1:${a.port}`]),
        open: entry(true),
      });
      expect(await run("listed", [a.port, b.port])).toMatchObject({ output: 13 });
      expect(b.contacts).toBe(0);
      expect(await run("open", [a.port, b.port])).toMatchObject({ output: 0 });
    },
  );
});

const { name: sandbox } = await new Sandbox().detect();
const hasNamespaces = sandbox === "bubblewrap" || sandbox === "unshare";

describe("a program with a list", () => {
  /** Every name leads to loopback. */
  async function start(network: string[]) {
    const lookup = vi.spyOn(dns.promises, "lookup").mockResolvedValue([{ address: "127.0.0.1", family: 4 }] as any);
    const { run, logs } = await startPlugins(FILES, { p: { use: runsProgram, permissions: { network, read: ["."] } } });
    return {
      lookup,
      logs,
      run: (...input: unknown[]) => run("p", [process.execPath, "main.mjs", JSON.stringify(input)]),
    };
  }

  test.runIf(hasNamespaces)("reaches listed hosts by name and by address", async () => {
    const [a, tcp, tls] = await Promise.all([web(), hasher(), secure()]);
    // The program does not connect to the last two. They only have to be set up in its own network.
    const { run } = await start([
      `api.test:${a.port}`,
      `127.0.0.1:${tcp.port}`,
      `localhost:${tls.port}`,
      "192.0.2.1",
      "[2001:db8::1]",
    ]);
    expect((await run("fetch", `http://api.test:${a.port}`)).output).toMatchObject({
      out: `hello api.test:${a.port}`,
      denials: [],
    });
    expect((await run("upload", tcp.port)).output).toMatchObject({ out: HASH });
    expect((await run("tls", tls.port)).output).toMatchObject({ out: "localhost x" });
    expect((await run("many", `http://api.test:${a.port}`)).output).toMatchObject({ out: "1" });
  });

  test.runIf(hasNamespaces)("is refused other names, and loopback through a wildcard", async () => {
    const a = await web();
    const { run, lookup, logs } = await start([`*.api.test:${a.port}`]);
    const refusal = async (host: string) => (await run("http", `http://${host}:${a.port}`)).output;
    expect(await refusal("other.test")).toMatchObject({
      code: 1,
      denials: [expect.stringContaining('network: ["other.test"]')],
    });
    expect(lookup).not.toHaveBeenCalled();
    for (const host of ["x.api.test", "127.0.0.1"]) {
      expect(await refusal(host)).toMatchObject({
        code: 1,
        denials: [expect.stringContaining(`["${host}:${a.port}"]`)],
      });
    }
    expect(lookup).toHaveBeenCalledOnce();
    expect(a.contacts).toBe(0);
    expect(logs).toContainEqual(expect.objectContaining({ code: "PERMISSION_DENIED", plugin: "p" }));
  });

  test.skipIf(hasNamespaces)("does not start where the list cannot be enforced", async () => {
    const { run } = await start(["api.test"]);
    expect(await run("none")).toMatchObject({
      error: { code: "INVALID_CONFIG", message: expect.stringContaining("cannot enforce") },
    });
  });
});
