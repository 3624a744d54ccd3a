import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import { grant, grantFor } from "#plugins/tools/hosts.js";
import { start } from "../support.js";

/** Echoes a request, unless its query asks for a redirect or its path for a bad response. */
async function site() {
  const responses: ServerResponse[] = [];
  const server = createServer(async (request, response) => {
    responses.push(response);
    const { method, headers, url } = request;
    const { pathname, searchParams: query } = new URL(url!, origin);
    const body = await text(request);
    if (pathname === "/loop") response.writeHead(302, { location: "/loop" }).end();
    else if (pathname === "/stall") response.write("never finished");
    else if (pathname === "/large") response.write("x".repeat(5000));
    else if (pathname === "/bytes") {
      const { hex, ...given } = Object.fromEntries(query);
      response.writeHead(200, given).end(Buffer.from(hex!, "hex"));
    } else if (pathname === "/drop") request.socket.destroy();
    else {
      const extra = query.has("to") ? { location: query.get("to")! } : { "set-cookie": "id=1", "x-page": "2" };
      response.writeHead(Number(query.get("status") ?? 200), extra).end(JSON.stringify({ method, headers, body }));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const redirect = (to: string, status = 302) => `${origin}/?${new URLSearchParams({ to, status: String(status) })}`;
  return { origin, responses, redirect };
}

async function tool(config: object, settings = {}) {
  const app = await start({ plugins: { web: { use: "http", config, ...settings } } });
  return (input: object): Promise<any> => app.request("web", input);
}

it("gives the status, headers and body, for an error status too", async () => {
  const { origin } = await site();
  const fetch = await tool({ hosts: [origin], methods: ["POST"] });
  const reply = await fetch({ url: `${origin}/?status=404`, method: "POST", body: { name: "你好" } });
  expect(reply).toMatchObject({ status: 404, headers: { "x-page": "2" } });
  expect(reply.headers).not.toHaveProperty("set-cookie");
  expect(JSON.parse(reply.body)).toMatchObject({
    body: '{"name":"你好"}',
    headers: { "content-type": "application/json" },
  });
});

async function fetchBytes(bytes: Buffer, headers: Record<string, string>, method = "GET") {
  const { origin } = await site();
  const url = `${origin}/bytes?${new URLSearchParams({ hex: bytes.toString("hex"), ...headers })}`;
  return (await tool({ hosts: [origin], maxSize: 1000 }))({ url, method });
}

it.each([
  [{ "content-encoding": "gzip" }, "你好", gzipSync("你好")],
  [{ "content-encoding": "deflate, BR" }, "hi", brotliCompressSync(deflateSync("hi"))],
  [{ "content-type": "text/plain; charset=ISO-8859-1" }, "café €", Buffer.from("636166e92080", "hex")],
  [{ "content-type": 'text/plain; charset="gbk"' }, "你好", Buffer.from("c4e3bac3", "hex")],
])("reads a body with %j as %s", async (headers, body, bytes) => {
  expect(await fetchBytes(bytes, headers)).toMatchObject({ body });
  expect(await fetchBytes(bytes, headers, "HEAD")).toMatchObject({ body: "" });
});

it.each([
  [{ "content-encoding": "gzip" }, "TOO_LARGE", "maxSize", gzipSync("x".repeat(1001))],
  [{ "content-encoding": "compress" }, "INVALID_OUTPUT", '"compress"', Buffer.from("x")],
  [{ "content-type": "image/png" }, "INVALID_OUTPUT", "status 200, image/png", Buffer.from("89504e47", "hex")],
  [{ "content-type": "text/html" }, "INVALID_OUTPUT", "utf-8", Buffer.from("<meta charset=gbk>\xc4\xe3", "latin1")],
])("refuses a body with %j that it cannot give as text", async (headers, code, cause, bytes) => {
  await expect(fetchBytes(bytes, headers)).rejects.toMatchObject({ code, message: expect.stringContaining(cause) });
});

it("never connects to a host that is not listed, directly or by redirect", async () => {
  const [listed, unlisted] = [await site(), await site()];
  const fetch = await tool({ hosts: [listed.origin] });
  const disguised = `${listed.origin}@${new URL(unlisted.origin).host}/`;
  for (const url of [unlisted.origin, disguised, listed.redirect(listed.redirect(unlisted.origin))]) {
    await expect(fetch({ url })).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  }
  expect([listed.responses.length, unlisted.responses.length]).toEqual([2, 0]);
});

it.each([
  ["a.test", "https://A.test:443/x", true],
  ["a.test", "http://a.test", true],
  ["a.test", "https://a.test:8443", false],
  ["a.test", "https://b.a.test", false],
  ["a.test", "https://a.test.b.test", false],
  ["a.test", "ws://a.test", false],
  ["a.test", "blob:https://a.test/x", false],
  ["*.a.test", "https://c.b.a.test", true],
  ["*.a.test", "https://a.test", false],
  ["*.a.test", "https://ba.test", false],
  ["*.a.test", "https://b.a.test:8443", false],
  ["https://*.a.test", "http://b.a.test", false],
  ["例子.test", "https://xn--fsqu00a.test", true],
  ["[::1]:8080", "http://[::1]:8080", true],
  [{ host: "a.test", headers: { key: "k" } }, "http://a.test", false],
])("decides whether %j covers %s", (entry, url, covered) => {
  expect(grantFor([grant.parse(entry)], new URL(url)) !== undefined).toBe(covered);
});

it.each(["*", "a.test/path", "user@a.test", "ftp://a.test", "a.test:99999"])("refuses to list %s", async (host) => {
  await expect(tool({ hosts: [host] })).rejects.toThrow("must be a host");
});

it("only reads unless told otherwise, and refuses headers that change the request", async () => {
  const { origin: url, responses } = await site();
  const fetch = await tool({ hosts: [url] });
  await expect(fetch({ url, method: "DELETE" })).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  for (const headers of [{ HOST: "b.test" }, { a: "1\r\nb: 2" }]) {
    await expect(fetch({ url, headers })).rejects.toMatchObject({ code: "INVALID_INPUT" });
  }
  expect(responses).toHaveLength(0);
});

it("keeps headers with their host across a redirect", async () => {
  const [first, second] = [await site(), await site()];
  const fetch = await tool({ hosts: [{ host: first.origin, headers: { "X-Key": "config" } }, second.origin] });
  const seenAt = async (to: string) => {
    const { body } = await fetch({ url: first.redirect(to), headers: { "x-KEY": "caller", "x-own": "caller" } });
    const { headers } = JSON.parse(body);
    return [headers["x-key"], headers["x-own"]];
  };
  expect(await seenAt("/here")).toEqual(["config", "caller"]);
  expect(await seenAt(second.origin)).toEqual([undefined, undefined]);
});

it("turns a POST into a GET on 303, and repeats it on 307", async () => {
  const { origin, redirect } = await site();
  const fetch = await tool({ hosts: [origin], methods: ["POST"] });
  const after = async (status: number) =>
    JSON.parse((await fetch({ url: redirect("/next", status), method: "POST", body: "data" })).body);
  expect(await after(303)).toMatchObject({ method: "GET", body: "" });
  expect(await after(307)).toMatchObject({ method: "POST", body: "data" });
});

it("bounds redirects and size", async () => {
  const { origin } = await site();
  const fetch = await tool({ hosts: [origin], maxSize: "4KB" });
  await expect(fetch({ url: `${origin}/loop` })).rejects.toThrow("redirected more than 5 times");
  await expect(fetch({ url: `${origin}/large` })).rejects.toMatchObject({ code: "TOO_LARGE" });
  expect(await fetch({ url: origin })).toMatchObject({ status: 200 });
});

it("hangs up on a response that outlasts the timeout", async () => {
  const { origin, responses } = await site();
  const fetch = await tool({ hosts: [origin] }, { timeout: "1s", warm: true });
  await expect(fetch({ url: `${origin}/stall` })).rejects.toMatchObject({ code: "TIMEOUT" });
  await expect.poll(() => responses[0]?.closed, { timeout: 20_000 }).toBe(true);
});

it("lets a broken request be retried only if it was a read", async () => {
  const { origin } = await site();
  const fetch = await tool({ hosts: [origin], methods: ["GET", "POST"] });
  const url = `${origin}/drop`;
  await expect(fetch({ url })).rejects.toMatchObject({ code: "UNAVAILABLE", retryable: true });
  await expect(fetch({ url, method: "POST" })).rejects.toMatchObject({ code: "UNAVAILABLE", retryable: false });
});
