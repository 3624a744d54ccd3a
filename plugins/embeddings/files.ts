/** The files of a model, as the hub lays them out. The first of `weights` that exists is used. */
export const FILES = {
  tokenizer: "tokenizer.json",
  tokenizerConfig: "tokenizer_config.json",
  pooling: "1_Pooling/config.json",
  weights: ["onnx/model.onnx", "model.onnx"],
} as const;
