// What users' own tests need. The package exports it as `conclave-agents/testing`.

export * from "./run-plugin.js";
export * from "./scripted-model.js";
