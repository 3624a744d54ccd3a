import { AgentCard } from "@a2a-js/sdk";
import {
  A2A_ERROR_CODE,
  A2AError,
  ContentTypeNotSupportedError,
  PushNotificationNotSupportedError,
  RequestMalformedError,
  toJsonRpcError,
  UnsupportedOperationError,
  VersionNotSupportedError,
} from "@a2a-js/sdk/errors";
import { type A2ARequestHandler, JsonRpcTransportHandler, ServerCallContext } from "@a2a-js/sdk/server";
import type { FastifyError, FastifyReply } from "fastify";
import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject } from "../../protocol/json.js";
import { header } from "../endpoint.js";
import { fail, HttpError, statusOf } from "../errors.js";
import type { Gateway } from "../gateway.js";
import { visibleRefusal } from "../identity/visible.js";
import { EventStream } from "../sse.js";
import { cardOf, PROTOCOL_VERSION, type Site } from "./card.js";
import { Messages } from "./messages.js";
import { Tasks } from "./tasks.js";

const failure = (id: unknown, error: object) => ({ jsonrpc: "2.0", id, error });

export function unreadable({ statusCode, message }: FastifyError): object {
  if (statusCode !== 415) return failure(null, { code: A2A_ERROR_CODE.PARSE_ERROR, message });
  const error = new ContentTypeNotSupportedError("send the body as Content-Type: application/json");
  return failure(null, toJsonRpcError(error));
}

/** Answers one JSON-RPC request, with a response or with a stream of them. */
export async function answer(gateway: Gateway, agent: string, reply: FastifyReply, site: Site): Promise<FastifyReply> {
  const { request } = reply;
  const body = isJsonObject(request.body) ? request.body : {};
  const { id = null } = body;
  if (body.jsonrpc !== "2.0" || typeof body.method !== "string") {
    const message = 'a request is one object, with jsonrpc: "2.0" and a method';
    return reply.send(failure(id, { code: A2A_ERROR_CODE.INVALID_REQUEST, message }));
  }
  const version = header(request, "a2a-version") || (request.query as Record<string, unknown>)["A2A-Version"] || "0.3";
  if (!`${version}.`.startsWith(`${PROTOCOL_VERSION}.`)) {
    const message = `A2A ${version} is not supported; send the header A2A-Version: ${PROTOCOL_VERSION}`;
    return reply.send(failure(id, toJsonRpcError(new VersionNotSupportedError(message))));
  }

  const transport = new JsonRpcTransportHandler(handlerFor(gateway, agent, reply, site));
  const response = await transport.handle(body, new ServerCallContext());
  if (!(Symbol.asyncIterator in response)) return reply.send(response);
  const events = new EventStream(reply);
  try {
    for await (const event of response) await events.send(event);
  } catch (error) {
    const refusal = failure(id, toJsonRpcError(explain(error, gateway, reply)));
    if (events.isOpen) events.send(refusal);
    else reply.send(refusal);
  } finally {
    events.end();
  }
  return reply;
}

/** The SDK's own handler keeps tasks in a store of its own. Here the runs' records are the tasks. */
function handlerFor(gateway: Gateway, agent: string, reply: FastifyReply, site: Site): A2ARequestHandler {
  const tasks = new Tasks(gateway, agent, reply);
  const messages = new Messages(gateway, agent, reply, tasks);
  // The SDK sends the message of whatever is thrown.
  const guarded = <T>(work: Promise<T>) => work.catch((error) => Promise.reject(explain(error, gateway, reply)));
  const card = async () => AgentCard.fromJSON(cardOf(await gateway.describe(agent), reply.request, site));
  const noPush = () => Promise.reject(new PushNotificationNotSupportedError());
  return {
    getAgentCard: card,
    getAuthenticatedExtendedAgentCard: () =>
      site.isOpen ? Promise.reject(new UnsupportedOperationError("the public card is whole")) : guarded(card()),
    sendMessage: (params) => guarded(messages.send(params)),
    sendMessageStream: (params) => messages.stream(params),
    getTask: ({ id, historyLength }) => guarded(tasks.get(id, historyLength)),
    listTasks: (params) => guarded(tasks.list(params)),
    cancelTask: ({ id }) => guarded(tasks.cancel(id)),
    resubscribe: ({ id }) => tasks.subscribe(id),
    createTaskPushNotificationConfig: noPush,
    getTaskPushNotificationConfig: noPush,
    listTaskPushNotificationConfigs: noPush,
    deleteTaskPushNotificationConfig: noPush,
  };
}

/** A2A has no code for a refusal such as a rate limit, so that one keeps its HTTP status and its `Retry-After`. */
function explain(thrown: unknown, { app }: Gateway, reply: FastifyReply): Error {
  if (thrown instanceof A2AError) return thrown;
  const error = ConclaveError.from(thrown, "UNAVAILABLE");
  if (error.cause) app.log.error({ err: thrown }, "an A2A request failed");
  const { code, message } = visibleRefusal(reply.request.caller, error);
  if (code === "INVALID_INPUT") return new RequestMalformedError(message);
  if (!reply.raw.headersSent) fail(reply, error, error instanceof HttpError ? error.statusCode : statusOf(error));
  return new Error(`${code}: ${message}`);
}
