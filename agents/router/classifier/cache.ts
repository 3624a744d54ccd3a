import { createHash, randomUUID } from "node:crypto";
import { readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { crc32 } from "node:zlib";
import type { Context } from "../../../protocol/plugin/context.js";
import { HOME, makePrivateFolder } from "../../../protocol/util/home.js";
import { type Examples, type Trained, trainInPool } from "./train.js";

/** Raise this with any change to the features, the training or `Trained`. */
const FORMAT = 3;
/** Models kept for one router name, as several configs in a folder may use the same one. */
const KEPT = 3;

/** Loads the model for these examples from the cache, or trains it. The cache is never a reason to fail. */
export async function cachedModel(examples: Examples, ctx: Context): Promise<Trained> {
  const folder = join(ctx.dir, HOME);
  const prefix = `router-${digest(ctx.name).slice(0, 8)}-`;
  const file = join(folder, `${prefix}${digest(JSON.stringify([...examples]))}.v${FORMAT}.model`);
  const cached = await read(file).catch(() => undefined);
  if (cached) return cached;

  const started = performance.now();
  const model = await trainInPool(examples, ctx.signal);
  ctx.log.debug({ labels: examples.size, duration: Math.round(performance.now() - started) }, "trained the classifier");
  try {
    makePrivateFolder(folder);
    await write(file, model);
    await prune(folder, prefix);
  } catch (error) {
    ctx.log.warn(`cannot cache the classifier, so the next start trains it again: ${(error as Error).message}`);
  }
  return model;
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

async function read(file: string): Promise<Trained | undefined> {
  const bytes = await readFile(file);
  const body = bytes.subarray(4);
  return bytes.readUInt32BE() === crc32(body) ? deserialize(body) : undefined;
}

async function write(file: string, model: Trained): Promise<void> {
  const body = serialize(model);
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(crc32(body));
  const draft = `${file}.${randomUUID()}`;
  try {
    await writeFile(draft, [checksum, body], { mode: 0o600 });
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}

async function prune(folder: string, prefix: string): Promise<void> {
  const models = [];
  for (const name of await readdir(folder)) {
    // Another process may rename its draft at any moment.
    const stats = name.startsWith(prefix) && (await stat(join(folder, name)).catch(() => undefined));
    if (stats) models.push({ name, time: stats.mtimeMs });
  }
  models.sort((a, b) => b.time - a.time);
  for (const { name } of models.slice(KEPT)) await rm(join(folder, name), { force: true });
}
