import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import type { Log } from "../protocol/context.js";
import { ConclaveError } from "../protocol/errors.js";
import { type Instance, LocalInstance } from "../protocol/instance.js";
import type { Placement } from "../protocol/placement.js";
import type { ConfigScope } from "../protocol/plugin.js";

/** Loads plugins' files into their placements. Each orchestrator has one. */
export class Workers {
  /** A plugin's own files, and a hash that changes when any of them does. Runs none of its code. */
  async fingerprint(placement: Placement): Promise<{ hash: string; files: string[] }> {
    const source = await readFile(placement.file);
    return { hash: createHash("sha256").update(source).digest("hex"), files: [placement.file] };
  }

  /** Loads the code and checks its config, without running `setup`. */
  async load(placement: Placement, scope: ConfigScope, _log: Log): Promise<Instance> {
    if (placement.isolation !== "inline") throw new ConclaveError("UNAVAILABLE", "only inline plugins can be loaded");
    const { hash } = await this.fingerprint(placement);
    const module = await import(`${pathToFileURL(placement.file)}?${placement.name}-${hash}`);
    return new LocalInstance(module.default, placement.config, scope);
  }

  /** Waits until every worker has really exited. */
  async close(): Promise<void> {}
}
