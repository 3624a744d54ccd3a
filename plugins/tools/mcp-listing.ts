import type { Client, RequestOptions, Tool } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { Log } from "../../protocol/plugin/context.js";
import { formatProblem, type Problem } from "../../protocol/settings/problems.js";

/** A field that a tool can do without is dropped if it is faulty. Servers write `null` or `[]` for an empty one. */
const ifValid = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);

const ListedTool = z.object({
  name: z.string().min(1),
  title: ifValid(z.string()),
  description: ifValid(z.string()),
  inputSchema: z.preprocess(
    (schema) => schema ?? {},
    z.looseObject({
      type: z.literal("object").default("object"),
      properties: ifValid(z.record(z.string(), z.unknown())),
      required: ifValid(z.array(z.string())),
    }),
  ),
  outputSchema: ifValid(z.looseObject({})),
});
const Page = z.looseObject({ tools: z.array(z.unknown()), nextCursor: ifValid(z.string()) });

function usable(listed: unknown, log: Log): Tool[] {
  const { data, error } = ListedTool.safeParse(listed);
  if (data) return [data as Tool];
  const problems = error.issues.map((issue) => formatProblem(issue as Problem)).join("; ");
  log.warn(`the tool ${JSON.stringify(Object(listed).name)} is left out: ${problems}`);
  return [];
}

/** Makes the client check each listed tool by itself. The SDK refuses a whole list for one fault in it. */
export function tolerateFaultyTools(client: Client, log: Log): void {
  const request = client.request.bind(client);
  client.request = (async (message: { method: string }, ...rest: unknown[]) => {
    if (message.method !== "tools/list") return Reflect.apply(request, client, [message, ...rest]);
    const page = await request(message, Page, rest[0] as RequestOptions);
    return { ...page, tools: page.tools.flatMap((tool) => usable(tool, log)) };
  }) as Client["request"];
}
