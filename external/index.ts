import type * as Library from "../index.js";
import { installed } from "./installed.js";

export { fromLanguageModel } from "../plugins/models/language-model.js";
export * from "../protocol/index.js";

export const createConclave: typeof Library.createConclave = async (...args) =>
  (await installed<typeof Library>("conclave-agents")).createConclave(...args);
