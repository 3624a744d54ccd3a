import { type ZodType, z } from "zod";
import type { JsonObject } from "../protocol/json.js";
import type { ConfigScope, Plugin } from "../protocol/plugin/plugin.js";
import { McpServer } from "./mcp-servers.js";
import type { PluginLibrary } from "./plan.js";
import { Config, Settings } from "./schema.js";

type ObjectSchema = JsonObject & { properties: JsonObject };

const scope: ConfigScope = { dir: ".", reference: () => undefined, requireRecording() {} };
const ref = (name: string): JsonObject => ({ $ref: `#/$defs/${name}` });

/** The config file as JSON Schema, for editors to complete and check it. The checks at start-up are stricter. */
export async function editorSchema({ catalog, modes, modelAgent }: PluginLibrary): Promise<JsonObject> {
  const configs = new Map<string, ObjectSchema>();
  for (const [name, load] of Object.entries(catalog)) {
    const { config } = (await load()).default as Plugin;
    if (config) configs.set(name, convert(typeof config === "function" ? config(scope) : config, name));
  }
  const settings = convert(Settings);
  const core = Object.fromEntries(Object.keys(settings.properties).map((key) => [key, true]));
  const when = (condition: JsonObject, then: JsonObject): JsonObject => ({ if: condition, then });
  const has = (key: string, value: string): JsonObject => ({
    properties: { [key]: { const: value } },
    required: [key],
  });
  const beside = (name: string): JsonObject => ({
    ...configs.get(name),
    properties: { ...core, ...configs.get(name)?.properties },
  });
  const lacks = (...keys: string[]): JsonObject => ({ not: { anyOf: keys.map((key) => ({ required: [key] })) } });

  const entry: JsonObject = {
    type: "object",
    properties: {
      ...settings.properties,
      use: ref("use"),
      mode: { anyOf: [{ enum: modes }, { type: "string", pattern: "[./@-]" }, ref("variable")] },
      middleware: { type: "array", items: ref("entry") },
      model: { type: "string", description: "The model plugin that this agent asks" },
    },
    allOf: [
      ...modes.map((mode) => when(has("mode", mode), beside(mode))),
      when({ required: ["model"], ...lacks("mode", "use") }, beside(modelAgent)),
      when(lacks("mode", "model"), { properties: core, additionalProperties: false }),
      ...[...configs]
        .filter(([name]) => ![...modes, modelAgent].includes(name))
        .map(([name, config]) => when(has("use", name), { properties: { config } })),
    ],
  };
  const file = convert(Config);
  const entries = { type: ["object", "null"], additionalProperties: ref("entry") };
  return {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    ...file,
    properties: {
      ...file.properties,
      mcpServers: { type: ["object", "null"], additionalProperties: convert(McpServer) },
      plugins: entries,
      agents: entries,
      store: ref("entry"),
      middleware: { type: "array", items: ref("entry") },
    },
    $defs: {
      entry: { anyOf: [ref("use"), entry] },
      use: { type: "string", examples: Object.keys(catalog), description: Settings.shape.use.description ?? "" },
      variable: { type: "string", pattern: "\\$\\{" },
      ...Object.assign({}, ...[...configs.values()].map(({ $defs }) => $defs)),
    },
  };
}

/** `name` keeps this schema's definitions apart from those of the others. */
function convert(schema: ZodType, name = ""): ObjectSchema {
  const { $schema: _, ...converted } = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      const exact = { ...jsonSchema };
      const { def } = zodSchema._zod;
      const isScalar = exact.enum || exact.format || exact.pattern || /number|integer|boolean/.test(String(exact.type));
      const others = [
        // An editor sees `${VAR}` where start-up will see a number, a choice or a URL.
        isScalar && ref("variable"),
        // A preprocess step takes a short form: one item for a list, or a name for a map.
        def.type === "pipe" && def.in._zod.def.type === "transform" && (exact.items ?? { type: "string" }),
      ].filter(Boolean);
      if (others.length === 0) return;
      for (const key of Object.keys(exact)) delete jsonSchema[key];
      Object.assign(jsonSchema, { description: exact.description, anyOf: [exact, ...others] });
    },
  });
  return JSON.parse(JSON.stringify(converted).replaceAll("__schema", name)) as ObjectSchema;
}
