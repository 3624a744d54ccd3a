// The people of the help desk: customers behind real clients on their default retries, and an approver.
import { setTimeout as sleep } from "node:timers/promises";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { ChatOpenAI } from "@langchain/openai";
import { generateText, streamText } from "ai";
import OpenAI from "openai";

const PAUSE = 300;
const RESUMES = 20;

/** Each gives the reply, or throws an error that has a status if the server refused the request. */
export const CLIENTS = {
  async openai(url, content, { stream, user }, signal) {
    const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat;
    const request = { model: "main", user, messages: [{ role: "user", content }] };
    if (stream) return completions.stream(request, { signal }).finalContent();
    return (await completions.create(request, { signal })).choices[0].message.content;
  },
  async aiSdk(url, prompt, { stream, user }, abortSignal) {
    const model = createOpenAICompatible({ name: "desk", baseURL: `${url}/v1` })("main");
    const request = { model, prompt, abortSignal, providerOptions: { desk: { user } } };
    if (!stream) return (await generateText(request)).text;
    let text = "";
    for await (const part of streamText({ ...request, onError() {} }).fullStream) {
      if (part.type === "error" || part.type === "abort") throw part.error ?? abortSignal.reason;
      if (part.type === "text-delta") text += part.text;
    }
    return text;
  },
  async langChain(url, message, { stream, user }, signal) {
    const model = new ChatOpenAI({ model: "main", apiKey: "none", user, configuration: { baseURL: `${url}/v1` } });
    if (!stream) return (await model.invoke(message, { signal })).text;
    let text = "";
    for await (const piece of await model.stream(message, { signal })) text += piece.text;
    return text;
  },
  rest: (url, input, { user }, signal) => rest(url, { input, user }, signal),
  restWithKey: (url, input, { id, user }, signal) => rest(url, { input, user, runId: `order-${id}` }, signal),
};

/** Retries as HTTP libraries do: on a 429, a 5xx or a Retry-After. */
async function rest(url, body, signal) {
  for (let tries = 1; ; tries++) {
    const { status, headers, answer } = await call(url, "/v1/runs", body, signal);
    if (status < 300) return answer.output ?? "paused";
    const mayRetry = status === 429 || status >= 500 || headers.has("retry-after");
    if (!mayRetry || tries === 5) throw Object.assign(new Error(answer.error.message), { status });
    await sleep(1000 * (headers.get("retry-after") ?? 1));
  }
}

async function call(url, path, body, signal) {
  const init = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url + path, { ...init, signal });
  return { status: response.status, headers: response.headers, answer: await response.json() };
}

/** A customer sends the request again for as long as the connection fails, and gives up when the server says no. */
export async function converse({ url }, order) {
  for (;;) {
    order.customer = new AbortController();
    try {
      order.reply = await CLIENTS[order.client](url, `Please refund order ${order.id}.`, order, order.customer.signal);
      return;
    } catch (thrown) {
      const error = thrown.lastError ?? thrown;
      const status = error.status ?? error.statusCode;
      order.error = `${status} ${error.message}`;
      if (status >= 400 && status !== 503) return;
      if (status === 503 && order.payments.size > 0) return;
    }
    await sleep(PAUSE);
  }
}

/** Decides every approval that appears, as its order's plan says, until the customers are done and none is left. */
export async function decideAll({ url }, orders, customers) {
  let isLastRound = false;
  void customers.then(() => {
    isLastRound = true;
  });
  const taken = new Map();
  for (let isDone = false; !isDone; await sleep(PAUSE)) {
    const mayEnd = isLastRound;
    if (mayEnd) await Promise.all(taken.values());
    const listed = await call(url, "/v1/approvals?limit=500").catch(() => undefined);
    const fresh = listed?.answer.approvals?.filter(({ id }) => !taken.has(id));
    for (const approval of fresh ?? []) taken.set(approval.id, decide(url, approval, orders[approval.input.order]));
    isDone = mayEnd && fresh?.length === 0;
  }
}

/** Decides, and then resumes the run whenever it has stopped short, as the docs tell an operator to. */
async function decide(url, { id, runId }, order) {
  order.approvals++;
  const path = `/v1/runs/${runId}`;
  for (let resumes = 0; resumes < RESUMES; ) {
    try {
      const { status, approvals } = (await call(url, path)).answer;
      if (status === "done") return;
      if (approvals.some((each) => each.id === id)) {
        order.approver = new AbortController();
        const decision = { approval: id, reject: order.decision === "reject" };
        if ((await call(url, `${path}/approve`, decision, order.approver.signal)).status === 200) return;
      } else if (status !== "running") {
        resumes++;
        const { answer } = await call(url, `${path}/resume`, {});
        if (answer.ok) return;
        order.error = answer.error.message;
      }
    } catch {
      // The approver has disconnected, or the server is restarting.
    }
    await sleep(PAUSE);
  }
}
