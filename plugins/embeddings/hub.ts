import { randomUUID } from "node:crypto";
import { createWriteStream, existsSync, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import { FILES } from "./files.js";
import { withProgress } from "./progress.js";

type DownloadContext = Pick<Context, "log" | "signal">;

const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;

/** A folder, which becomes its absolute path, or else a name on the hub. */
export function modelName({ dir }: ConfigScope): z.ZodType<string, string> {
  const isFolder = (path: string): boolean => Boolean(statSync(path, { throwIfNoEntry: false })?.isDirectory());
  return z
    .string()
    .min(1)
    .overwrite((name) => (isFolder(resolve(dir, name)) ? resolve(dir, name) : name))
    .refine((name) => HUB_NAME.test(name) || (isAbsolute(name) && isFolder(name)), {
      error: (issue) => `"${issue.input}" is neither a folder nor a hub name such as Xenova/all-MiniLM-L6-v2`,
    });
}

/** Gives the folder that holds the model. One from the hub is downloaded once, and then needs no network. */
export async function modelFolder(model: string, file: string | undefined, ctx: DownloadContext): Promise<string> {
  if (isAbsolute(model)) return model;
  const folder = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "conclave", "models", model);
  const weights = file ?? FILES.weights[0];
  if (existsSync(join(folder, weights))) return folder;
  // The weights come last, so that a folder that has them is complete.
  for (const name of [FILES.tokenizer, FILES.tokenizerConfig, FILES.pooling, weights]) {
    const isFound = await download(model, name, join(folder, name), ctx);
    if (isFound || name === FILES.pooling) continue;
    throw new ConclaveError(
      "INVALID_CONFIG",
      `the hub has no ${name} for "${model}"; check the name, that the model has an ONNX export, and HF_TOKEN if it is private`,
    );
  }
  return folder;
}

/** Gives false if the hub has no such file, or will not show it. */
async function download(
  model: string,
  name: string,
  target: string,
  { log, signal }: DownloadContext,
): Promise<boolean> {
  const { HF_ENDPOINT, HF_TOKEN } = process.env;
  const hub = (HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  const partial = `${target}.${randomUUID()}.part`;
  try {
    const headers = HF_TOKEN ? { authorization: `Bearer ${HF_TOKEN}` } : undefined;
    const response = await fetch(`${hub}/${model}/resolve/main/${name}`, { headers, signal });
    if (!response.ok || !response.body) {
      await response.body?.cancel();
      if ([401, 403, 404].includes(response.status)) return false;
      throw new Error(`HTTP ${response.status}`);
    }
    await mkdir(dirname(target), { recursive: true });
    const total = Number(response.headers.get("content-length"));
    const chunks = name.endsWith(".onnx") ? withProgress(response.body, { label: model, total, log }) : response.body;
    await pipeline(chunks, createWriteStream(partial));
    await rename(partial, target);
    return true;
  } catch (error) {
    await rm(partial, { force: true });
    signal.throwIfAborted();
    throw new ConclaveError(
      "UNAVAILABLE",
      `cannot download "${model}" from ${hub} (${ConclaveError.from(error).message}); ` +
        "start once with a connection, or set model to a folder that holds it",
      { cause: error },
    );
  }
}
