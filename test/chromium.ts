import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Undefined if no Chromium is on PATH, and then the browser tests are skipped. */
export const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((dir) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(dir, name)))
  .find(existsSync);
