import { expect, test } from "vitest";
import { servedWithAuth } from "./identities.js";
import { echo, stages } from "./support.js";

/** Every route that is open to more than staff. Opening another is a decision, so it must be added here too. */
const OPEN_TO = {
  public: [
    "GET /",
    "GET /healthz",
    "GET /readyz",
    "GET /.well-known/agent-card.json",
    "GET /a2a/:id/.well-known/agent-card.json",
  ],
  customer: [
    ...["GET /openapi.json", "GET /v1/me", "GET /v1/agents", "GET /v1/models", "GET /v1/models/:id"],
    ...["POST /v1/runs", "GET /v1/runs", "GET /v1/runs/:id", "POST /v1/runs/:id/cancel"],
    "POST /v1/runs/:id/answer",
    ...["GET /v1/conversations", "GET /v1/conversations/:id", "GET /v1/conversations/:id/events"],
    "DELETE /v1/conversations/:id",
    ...["POST /v1/chat/completions", "POST /v1/responses", "POST /api/chat"],
    ...["GET /mcp", "POST /mcp", "DELETE /mcp"],
    ...["POST /a2a/:id", "POST /a2a/:id/"],
  ],
};
const ROLES = ["public", "customer", "staff", "operator"];

const config = stages(echo, { use: echo, approval: true });

function request(url: string, method: string, token?: string): Promise<Response> {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  return fetch(url, { method, headers, body: method === "POST" ? "{}" : undefined });
}

test("only the listed routes are open to customers or to anybody", async () => {
  const { server } = await servedWithAuth(config);
  const routes = server.routes.filter(({ method, url }) => method !== "HEAD" && !url.startsWith("/console/"));
  for (const [role, expected] of Object.entries(OPEN_TO)) {
    const open = routes.filter((route) => route.role === role).map(({ method, url }) => `${method} ${url}`);
    expect(open.sort()).toEqual(expected.toSorted());
  }
});

test("every route admits its role and those above it, and refuses the rest", async () => {
  const { server, url, ada, sam, operator } = await servedWithAuth(config);
  const tokens = [undefined, ada.token, sam.token, operator.token];
  for (const route of server.routes) {
    for (const [rank, token] of tokens.entries()) {
      const response = await request(url + route.url.replace(/:\w+/g, "absent"), route.method, token);
      await response.body?.cancel();
      const refusal = [401, 403].find((status) => status === response.status);
      const expected = rank >= ROLES.indexOf(route.role) ? undefined : token ? 403 : 401;
      expect(refusal, `${route.method} ${route.url} as ${ROLES[rank]}`).toBe(expected);
    }
  }
});

test("no route shows or changes one customer's run or conversation for another", async () => {
  const { app, server, url, ada, bob } = await servedWithAuth(config);
  const { runId } = (await ada.call("/v1/runs", { input: "MARKER", conversation: "hers", runId: "key" })).body;
  const before = await app.runs.get(runId);
  for (const { method, url: path } of server.routes) {
    // An event stream does not end. The isolation test follows conversations.
    if (path.endsWith("/events")) continue;
    for (const id of [runId, "key", "hers"]) {
      for (const query of ["", "?user=ada"]) {
        const response = await request(url + path.replace(/:\w+/g, id) + query, method, bob.token);
        expect(await response.text(), `${method} ${path}${query}`).not.toContain("MARKER");
      }
    }
  }
  expect(await app.runs.get(runId)).toEqual(before);
});
