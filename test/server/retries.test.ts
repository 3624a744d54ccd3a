import { ConclaveError, type Context } from "conclave-agents";
import OpenAI from "openai";
import { expect, test, vi } from "vitest";
import { echo, served } from "./support.js";

const failingOnce = () =>
  vi.fn(echo).mockImplementationOnce(() => {
    throw new ConclaveError("UNAVAILABLE", "not now");
  });

test.each(["main", "hidden"])("a refused request does not go on with the run of %s that has its key", async (agent) => {
  const use = failingOnce();
  const { app, call } = await served({ entry: "main", agents: { main: { use }, hidden: { use } } });
  await app.run("private", { agent, user: "first", runId: "key" });
  const tooDeep = JSON.parse("[".repeat(2000) + "]".repeat(2000));
  const { body } = await call("/v1/runs", { input: tooDeep, user: "second", runId: "key" });
  expect(body).toMatchObject({ ok: false, error: { code: "INVALID_INPUT" } });
  expect(use).toHaveBeenCalledTimes(1);
});

test("a chat stream that is retried under its key holds the answer once", async () => {
  const speak = (answer: (input: unknown) => unknown) => async (input: string, ctx: Context) => {
    await ctx.write(answer(input) as string);
    return input;
  };
  const main = async (_: unknown, ctx: Context) =>
    `${await ctx.request("first", "One. ", { stream: true })}${await ctx.request("second", "Two.", { stream: true })}`;
  const { url } = await served({
    agents: { main: { use: main, idempotent: true } },
    plugins: { first: speak(echo), second: speak(failingOnce()) },
  });
  const ask = () =>
    new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat.completions
      .stream({ model: "main", messages: [{ role: "user", content: "x" }] }, { headers: { "idempotency-key": "key" } })
      .finalContent();
  await expect(ask()).rejects.toThrow("not now");
  expect([await ask(), await ask()]).toEqual(["One. Two.", "One. Two."]);
});
