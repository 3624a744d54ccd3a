export { type Evaluation, type EvaluationSettings, evaluate } from "./evaluate.js";
export { reportOf } from "./report.js";
export { type ProgressListener, Runner } from "./runner.js";
