import { createRequire } from "node:module";
import { join } from "node:path";
import { ConclaveError } from "../../protocol/errors.js";

const RUNTIME = "onnxruntime-node";

/** Gives the path of ONNX Runtime, an optional peer that is installed beside the config or beside this package. */
export function findRuntime(dir: string): string {
  for (const from of [join(dir, "conclave.yaml"), import.meta.url]) {
    try {
      return createRequire(from).resolve(RUNTIME);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND") throw error;
    }
  }
  throw new ConclaveError(
    "INVALID_CONFIG",
    `local-embeddings needs ONNX Runtime, which is installed apart; run "npm install --ignore-scripts ${RUNTIME}" in ${dir}`,
  );
}
