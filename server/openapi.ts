import { z } from "zod";
import type { Endpoint } from "./endpoint.js";
import { VERSION } from "./gateway.js";
import { components, Failure } from "./schemas.js";

const uri = (id: string): string => `#/components/schemas/${id}`;

export function openApi(endpoints: Endpoint[], hasToken: boolean, basePath?: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const endpoint of endpoints) {
    const path = endpoint.url.replace(":id", "{id}");
    paths[path] = { ...paths[path], [endpoint.method.toLowerCase()]: operation(endpoint) };
  }
  const generated = Object.entries(z.toJSONSchema(components, { io: "input", uri }).schemas);
  return {
    openapi: "3.1.0",
    info: { title: "Conclave", version: VERSION },
    servers: basePath ? [{ url: basePath }] : undefined,
    paths,
    security: hasToken ? [{ token: [] }] : [],
    components: {
      // An `$id` would change what the references inside a schema are relative to.
      schemas: Object.fromEntries(generated.map(([id, { $id: _id, $schema: _dialect, ...schema }]) => [id, schema])),
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
    },
  };
}

function operation(endpoint: Endpoint): object {
  const { name, summary, body, response, accepted, events, role } = endpoint;
  const text = (description?: string) => ({ schema: { type: "string", description } });
  const content = response ? json(response) : { "text/plain": text() };
  return {
    operationId: name,
    summary,
    "x-role": role,
    security: role === "public" ? [] : undefined,
    parameters: parameters(endpoint),
    requestBody: body && { required: !body.safeParse({}).success, content: json(body) },
    responses: {
      200: { description: "Done", content: { ...content, "text/event-stream": events && text(events) } },
      202: accepted && { description: "Not finished yet", content: json(accepted) },
      default: { description: "A refusal, or the Result of a run that failed", content: json(Failure) },
    },
  };
}

function parameters({ url, query, headers = {} }: Endpoint): object[] {
  const schema = { type: "string" };
  const fields = query && z.toJSONSchema(query, { io: "input" }).properties;
  return [
    ...(url.includes(":id") ? [{ name: "id", in: "path", required: true, schema }] : []),
    ...Object.entries(fields ?? {}).map(([name, field]) => ({ name, in: "query", schema: field })),
    ...Object.entries(headers).map(([name, description]) => ({ name, in: "header", description, schema })),
  ];
}

function json(schema: z.ZodType): object {
  const id = components.get(schema)?.id;
  if (!id) throw new Error("a body's schema must be `named`");
  return { "application/json": { schema: { $ref: uri(id) } } };
}
