import type * as Library from "../index.js";
import { installed } from "./installed.js";

export { Corrections } from "../agents/router/corrections/library.js";
export { fromLanguageModel } from "../plugins/models/language-model.js";
export * from "../protocol/index.js";
export { defineConfig } from "../typed-config.js";

const library = () => installed<typeof Library>("conclave-agents");

export const createConclave = (async (...args: Parameters<typeof Library.createConclave>) =>
  (await library()).createConclave(...args)) as typeof Library.createConclave;

export const evaluate: typeof Library.evaluate = async (...args) => (await library()).evaluate(...args);

export const exportCases: typeof Library.exportCases = async function* (...args) {
  yield* (await library()).exportCases(...args);
};
