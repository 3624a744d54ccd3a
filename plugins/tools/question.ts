import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { schemaSetting } from "../../protocol/settings/json-schema.js";
import { period } from "../../protocol/settings/schemas.js";

/** `ctx.question` as a stage or as a model's tool. */
export default definePlugin({
  name: "question",
  description: "Asks a person a question, and gives their answer",
  defaults: { idempotent: true },
  config(scope) {
    scope.requireRecording();
    return z.strictObject({
      text: z.string().min(1).optional().describe("What to ask; by default, the input"),
      schema: schemaSetting.optional(),
      to: z.enum(["user", "staff"]).default("user"),
      timeout: period.optional(),
    });
  },
  execute(input, ctx) {
    const { text = input, schema, to, timeout } = ctx.config;
    if (typeof text !== "string") {
      throw new ConclaveError("INVALID_INPUT", `"${ctx.name}" takes the text of a question, unless its config has one`);
    }
    return ctx.question({ text, schema: schema?.json, to, timeout });
  },
});
