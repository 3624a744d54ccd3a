// What the soak test does over and over. Each use of a feature checks its own result.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { SignJWT } from "jose";
import { Corrections, evaluate, filePart } from "../../dist/index.js";
import { SECRET } from "./deployment.mjs";

const MODES = ["router", "debate", "agent", "pipeline"];

export async function runMode(app, n) {
  if (n % 101 === 0) return assert.equal((await app.run(n, { agent: "stuck", timeout: 5 })).error.code, "TIMEOUT");
  const options = { agent: MODES[n % 4], record: n % 3 === 0, conversation: n % 5 === 0 ? `c${n % 100}` : undefined };
  const result = await (n % 7 ? app.run(`text ${n}`, options) : app.stream(`text ${n}`, options).result);
  assert.equal(result.output, `text ${n}`, JSON.stringify(result));
}

export function featuresOf({ app, url, host }) {
  async function paused(agent, input) {
    const { error, runId } = await app.run(input, { agent });
    assert.equal(error?.code, "PAUSED");
    return runId;
  }

  async function send(sub, method, path, body, signal) {
    const token = await new SignJWT({ sub }).setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(SECRET));
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const response = await fetch(url + path, { method, headers, body: JSON.stringify(body), signal });
    if (!response.ok) assert.fail(await response.text());
    return response;
  }

  return {
    async approval(n) {
      assert.equal((await app.runs.approve(await paused("refund", n))).output, n);
    },
    async question(n) {
      assert.equal((await app.runs.answer(await paused("asking", ""), `A${n}`)).output, `A${n}`);
    },
    async sleep(n) {
      const { runId } = await app.run(n, { agent: "sleeping" });
      for (const deadline = Date.now() + 120_000; (await app.runs.get(runId)).result?.output !== n; await sleep(100)) {
        assert.ok(Date.now() < deadline, "the run did not wake");
      }
    },
    async handoff(n, user) {
      const id = { user, conversation: `handoff${n}` };
      await app.request("human", "Help", id);
      assert.equal((await app.handoffs.list({ user })).total, 1);
      await app.handoffs.reply(id, "Done.");
      await app.handoffs.release(id);
    },
    async knowledge(n) {
      assert.equal((await app.request("help", `refund ${n}`)).passages[0].source, "returns.md");
    },
    async recall(n) {
      const user = `passing${n}`;
      await app.request("recalling", `my code is k${n}`, { user });
      assert.equal((await app.request("memories", { op: "search", text: `k${n}` }, { user })).memories.length, 1);
      await app.forget({ user });
    },
    async correction(n) {
      const { runId } = await app.run(`a broken box ${n}`, { agent: "trained" });
      const corrections = new Corrections(app);
      await corrections.remove((await corrections.add(runId, "thread")).id);
    },
    async search(n) {
      const { runId } = await app.run(`find w${n}`);
      assert.equal((await app.runs.list({ words: `w${n}`, limit: 1 })).runs[0].id, runId);
    },
    async conversation(n) {
      const [user, path, leave] = [`customer${n}`, "/v1/conversations/c", new AbortController()];
      await (await send(user, "POST", "/v1/runs", { input: `said ${n}`, conversation: "c" })).text();
      assert.equal((await (await send(user, "GET", path)).json()).messages.length, 2);
      await (await send(user, "GET", `${path}/events`, undefined, leave.signal)).body.getReader().read();
      leave.abort();
      await (await send(user, "DELETE", path)).text();
    },
    async longConversation(n, user) {
      const input = randomBytes(400).toString("hex");
      const { output, runId } = await app.run(input, { user, conversation: "long" });
      assert.equal(output, input);
      if (n % 4 === 0) assert.equal((await app.runs.replay(runId)).output, input);
    },
    async a2a(n) {
      assert.equal(await app.request("partner", `task ${n}`), `task ${n}`);
    },
    async evaluation(n) {
      const rows = [1, 2, 3].map((i) => ({ text: `row ${n + i}`, answer: `row ${n + i}` }));
      const { problems } = await evaluate(app, rows, { field: "text", expect: "answer", min: 1, record: false });
      assert.deepEqual(problems, []);
    },
    async command(n) {
      assert.equal(await app.request("cat", `line ${n}`), `line ${n}`);
    },
    async listedHost(n) {
      assert.equal(await app.request("fetcher", `http://${host}/${n}`), `/${n}`);
    },
    async image(n, user) {
      const [image, id] = [filePart(randomBytes(50_000), "image/png"), { user, conversation: `image${n}` }];
      assert.equal(await app.request("main", { parts: [image] }, id), `${image.data.length}`);
      await app.conversations.delete(id);
    },
  };
}
