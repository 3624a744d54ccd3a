import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { createAccount, createOperator, createUser, type KeyPair } from "@nats-io/nkeys";
import { describe, expect, it, onTestFinished } from "vitest";
import { project, start, writeFiles } from "../support.js";
import { type ServerOptions, startNats } from "./server.js";

async function serverWith(options: ServerOptions): Promise<string> {
  const server = await startNats(options);
  onTestFinished(() => server.stop());
  return server.url;
}

/** A recorded call, so that the store's connection is made too. */
async function call(nats: object | string, dir?: string, store?: string): Promise<unknown> {
  const config = { nats, store, agents: { main: { use: () => "hello", group: "g" } } };
  const worker = await start(config, { dir, groups: ["g"] });
  const app = await start(config, { dir });
  const output = await app.request("main");
  await Promise.all([app.close(), worker.close()]);
  return output;
}

describe("connecting to NATS", () => {
  it("takes a token, as a setting or in the URL, and never shows it", async () => {
    const url = await serverWith({ config: 'authorization { token: "right-token" }' });
    expect(await call({ url, token: "right-token" })).toBe("hello");
    expect(await call(url.replace("//", "//right-token@"))).toBe("hello");
    const error: any = await call(url.replace("//", "//wrong-token@")).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "PERMISSION_DENIED", message: expect.stringContaining("check nats.token") });
    expect(error.message).not.toContain("wrong-token");
  });

  it("takes a user and a password, as settings or in the URL", async () => {
    const url = await serverWith({ config: 'authorization { user: ana, password: "p@ss/word" }' });
    expect(await call({ url, user: "ana", password: "p@ss/word" })).toBe("hello");
    expect(await call(url.replace("//", "//ana:p%40ss%2Fword@"))).toBe("hello");
    await expect(call(url)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  });

  it("takes no part of a password for the server's address", async () => {
    const url = await serverWith({});
    for (const mark of "#?/") {
      await expect(start({}, { nats: `${url}${mark}rest@${url.slice("nats://".length)}` })).rejects.toMatchObject({
        code: "INVALID_CONFIG",
        message: expect.stringContaining("percent-encode"),
      });
    }
  });

  it("takes a credentials file", async () => {
    const [operator, account, user] = [createOperator(), createAccount(), createUser()];
    const jwt = (issuer: KeyPair, subject: KeyPair, nats: object) => {
      const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), iat: 1, nats: { ...nats, version: 2 } };
      const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
      const signed = `${encode({ typ: "JWT", alg: "ed25519-nkey" })}.${encode(claims)}`;
      return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString("base64url")}`;
    };
    const limits = { subs: -1, data: -1, payload: -1 };
    const block = (name: string, text: string) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n`;
    const seed = Buffer.from(user.getSeed()).toString();
    const creds =
      block("NATS USER JWT", jwt(account, user, { type: "user", ...limits })) + block("USER NKEY SEED", seed);
    const config = `
      operator: "${jwt(operator, operator, { type: "operator" })}"
      resolver: MEMORY
      resolver_preload { ${account.getPublicKey()}: "${jwt(operator, account, { type: "account", limits: { ...limits, conn: -1 } })}" }`;
    const [url, dir] = [await serverWith({ config, jetstream: false }), project({ "ana.creds": creds })];
    expect(await call({ url, credentials: "ana.creds" }, dir, "memory")).toBe("hello");
    await expect(call(url)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
    await expect(call({ url, credentials: "nobody.creds" }, dir)).rejects.toThrow(/no such file.*nobody.creds/);
  });

  it("checks the server's certificate, and shows its own", async () => {
    const dir = project();
    const certify = (name: string, names: string) => {
      const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
      const subject = ["-subj", `/CN=${name}`, "-addext", `subjectAltName=${names}`];
      execFileSync("openssl", ["req", "-x509", ...key, ...subject, "-out", `${name}.pem`], { cwd: dir, stdio: "pipe" });
      return [join(dir, `${name}.pem`), join(dir, `${name}.key`)] as const;
    };
    const [client] = certify("client", "DNS:client");
    const secured = (name: string, names: string) => {
      const [cert, key] = certify(name, names);
      const config = `tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${client}", verify: true }`;
      return serverWith({ config, files: [cert, key, client] });
    };
    const [url, misnamed] = [await secured("server", "IP:127.0.0.1"), await secured("other", "DNS:localhost")];
    const own = { cert: "client.pem", key: "client.key" };
    expect(await call({ url, tls: { ca: "server.pem", ...own } }, dir)).toBe("hello");
    await expect(call({ url, tls: own }, dir)).rejects.toThrow(/self.signed certificate/);
    await expect(call({ url: misnamed, tls: { ca: "other.pem", ...own } }, dir)).rejects.toThrow(/does not match/);
  });

  it("never falls back from tls:// to plain text", async () => {
    const url = await serverWith({});
    await expect(call(url.replace("nats:", "tls:"))).rejects.toThrow(/does not support 'tls'/);
  });

  it("names a faulty setting", async () => {
    const dir = project();
    writeFiles(dir, { "conclave.yaml": "nats:\n  url: http://127.0.0.1\n  namespace: a.b\n  tokn: x\n" });
    await expect(start(join(dir, "conclave.yaml"))).rejects.toThrow(/nats:\/\/host.*letters.*did you mean "token"/s);
  });
});
