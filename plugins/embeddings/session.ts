// Runs in an encoder's own thread.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { ConclaveError } from "../../protocol/errors.js";
import { FILES } from "./files.js";
import { type Gate, throughGate } from "./gate.js";

export type ModelSettings = {
  gate: Gate;
  runtime: string;
  folder: string;
  file?: string;
  pooling?: "mean" | "cls";
  maxTokens: number;
  threads?: number;
};

// The runtime is not installed when this package is built, so the little that is used of it is declared here.
type Tensor = { data: Float32Array; dims: number[] };
type Session = { inputNames: string[]; outputNames: string[]; run(feeds: object): Promise<Record<string, Tensor>> };
type Runtime = {
  InferenceSession: { create(path: string, options: object): Promise<Session> };
  Tensor: new (type: "int64", data: BigInt64Array, dims: number[]) => Tensor;
};
type Model = {
  gate: Gate;
  runtime: Runtime;
  session: Session;
  tokenize(text: string): number[];
  pooling: "mean" | "cls";
};

/** Padded tokens in one pass through the model. Larger passes fall out of the processor's cache. */
const PASS_TOKENS = 512;
/** Text is cut at this many characters for each token allowed, so that a huge text is not tokenized whole. */
const CHARACTERS_PER_TOKEN = 32;

let model: Model;

export async function load(settings: ModelSettings): Promise<void> {
  model = await throughGate(settings.gate, () => open(settings));
}

async function open({ gate, folder, file, threads, ...settings }: ModelSettings): Promise<Model> {
  const locate = (...names: string[]): string => {
    const path = names.map((name) => join(folder, name)).find(existsSync);
    if (!path) throw new Error(`it has no ${names.join(" or ")}`);
    return path;
  };
  const read = (name: string): Record<string, unknown> => JSON.parse(readFileSync(locate(name), "utf8"));
  try {
    const config = read(FILES.tokenizerConfig);
    const tokenizer = new Tokenizer(read(FILES.tokenizer), config);
    const limit = Math.min(settings.maxTokens, Number(config.model_max_length) || Infinity);
    const runtime: Runtime = createRequire(import.meta.url)(settings.runtime);
    const session = await runtime.InferenceSession.create(file ? locate(file) : locate(...FILES.weights), {
      intraOpNumThreads: threads ?? Math.min(8, availableParallelism()),
      // Threads that spin while they wait would take the host's cores.
      extra: { session: { intra_op: { allow_spinning: "0" } } },
    });
    const usesFirstToken = existsSync(join(folder, FILES.pooling)) && read(FILES.pooling).pooling_mode_cls_token;
    const tokenize = (text: string): number[] => {
      const { ids } = tokenizer.encode(text.slice(0, limit * CHARACTERS_PER_TOKEN));
      // The last token is the one that marks the end.
      return ids.length > limit ? [...ids.slice(0, limit - 1), ...ids.slice(-1)] : ids;
    };
    return { gate, runtime, session, tokenize, pooling: settings.pooling ?? (usesFirstToken ? "cls" : "mean") };
  } catch (error) {
    throw new ConclaveError("INVALID_CONFIG", `cannot load the model in ${folder}: ${(error as Error).message}`);
  }
}

/** Gives a vector of length 1 for each text. */
export async function encode(texts: string[]): Promise<Float32Array[]> {
  const rows = texts.map((text, index) => ({ index, ids: model.tokenize(text) }));
  rows.sort((a, b) => b.ids.length - a.ids.length);
  const vectors: Float32Array[] = [];
  while (rows[0]) {
    const width = Math.max(1, rows[0].ids.length);
    const pass = rows.splice(0, Math.max(1, Math.floor(PASS_TOKENS / width)));
    const output = await forward(
      pass.map((row) => row.ids),
      width,
    );
    for (const [row, { index, ids }] of pass.entries()) vectors[index] = pool(output, row, ids.length);
  }
  return vectors;
}

async function forward(rows: number[][], width: number): Promise<Tensor> {
  const { runtime, session } = model;
  const blank = (): BigInt64Array => new BigInt64Array(rows.length * width);
  const inputs = { input_ids: blank(), attention_mask: blank(), token_type_ids: blank() };
  for (const [row, ids] of rows.entries()) {
    inputs.input_ids.set(ids.map(BigInt), row * width);
    inputs.attention_mask.fill(1n, row * width, row * width + ids.length);
  }
  const feeds = Object.entries(inputs)
    .filter(([name]) => session.inputNames.includes(name))
    .map(([name, data]) => [name, new runtime.Tensor("int64", data, [rows.length, width])]);
  const outputs = await throughGate(model.gate, () => session.run(Object.fromEntries(feeds)));
  return (outputs.sentence_embedding ?? outputs[session.outputNames[0] as string]) as Tensor;
}

/** Makes one vector of a row's tokens. An output with two dimensions was pooled by the model itself. */
function pool({ data, dims }: Tensor, row: number, tokens: number): Float32Array {
  const size = dims.at(-1) as number;
  const start = (row * data.length) / (dims[0] as number);
  const count = dims.length === 2 || model.pooling === "cls" ? 1 : tokens;
  const sum = new Float32Array(size);
  for (let offset = start; offset < start + count * size; offset += size) {
    for (let i = 0; i < size; i++) sum[i] = (sum[i] as number) + (data[offset + i] as number);
  }
  const length = Math.hypot(...sum) || 1;
  return sum.map((value) => value / length);
}
