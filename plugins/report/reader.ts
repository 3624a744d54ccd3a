import { z } from "zod";
import { readRows } from "../../config/rows.js";
import { ConclaveError } from "../../protocol/errors.js";
import { DEFAULT_MAX_PAYLOAD, type JsonObject } from "../../protocol/json.js";
import { definePlugin } from "../../protocol/plugin.js";
import { existingFile } from "../../protocol/schemas.js";

export default definePlugin({
  description: "Gives the rows of a CSV or JSONL file",
  config: (scope) =>
    z.strictObject({
      file: existingFile(scope),
      columns: z.array(z.string()).optional(),
      onError: z.enum(["fail", "skip"]).default("fail"),
    }),
  // It runs with the host's rights, so the input has no say in which file is read.
  async execute(_input, ctx) {
    const { file, columns, onError } = ctx.config;
    const { signal } = ctx;
    const rows: JsonObject[] = [];
    let size = 0;
    for await (const row of readRows(file, { columns })) {
      signal.throwIfAborted();
      if ("error" in row) {
        const problem = `${file}, line ${row.line}: ${row.error}`;
        if (onError === "fail") throw new ConclaveError("INVALID_INPUT", problem);
        ctx.log.warn(`skipping ${problem}`);
        continue;
      }
      size += JSON.stringify(row.values).length;
      if (size > DEFAULT_MAX_PAYLOAD) {
        const advice = "conclave run --batch takes a file of any size";
        throw new ConclaveError("TOO_LARGE", `the rows of ${file} are over ${DEFAULT_MAX_PAYLOAD} bytes; ${advice}`);
      }
      rows.push(row.values);
    }
    return rows;
  },
});
