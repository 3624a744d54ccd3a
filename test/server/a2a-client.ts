import { randomUUID } from "node:crypto";

type Sender = {
  send(path: string, body?: unknown, headers?: Record<string, string>, signal?: AbortSignal): Promise<Response>;
};

/** A2A's JSON-RPC, as it is on the wire. */
export function a2a({ send }: Sender, agent = "main") {
  const post = (method: string, params: object, signal?: AbortSignal) =>
    send(`/a2a/${agent}`, { jsonrpc: "2.0", id: 1, method, params }, { "a2a-version": "1.0" }, signal);
  const rpc = async (method: string, params: object) => (await (await post(method, params)).json()) as any;
  const say = async (text: string, fields = {}, configuration = {}) => {
    const { result, error } = await rpc("SendMessage", { ...message(text, fields), configuration });
    return result?.task ?? error;
  };
  return { post, rpc, say };
}

export const message = (text: string, fields = {}) => ({
  message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], ...fields },
});

export const resultsIn = (stream: string): any[] =>
  [...stream.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data!).result);
