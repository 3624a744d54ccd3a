import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { memoryStore } from "#plugins/stores/memory.js";
import { openSqlite } from "#plugins/stores/sqlite.js";
import { storeConformance } from "./conformance.js";

const dir = mkdtempSync(join(tmpdir(), "conclave-stores-"));
afterAll(() => rmSync(dir, { recursive: true }));

const memory = memoryStore();
storeConformance("memory", "process", () => memory);
storeConformance("sqlite", "machine", () => openSqlite(join(dir, "store.db")));
