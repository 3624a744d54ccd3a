import { createHash } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Placement } from "../../protocol/plugin/placement.js";
import { HOME, makePrivateFolder } from "../../protocol/util/home.js";
import { Probe } from "../frames.js";

const FORMAT = 2;
const { version } = createRequire(import.meta.url)("../../../package.json") as { version: string };

/** What a worker last learnt of a plugin, so that an unchanged one starts no worker until it is called. */
export class ProbeCache {
  private readonly file: string;
  private readonly key: string;

  constructor(placement: Placement, codeHash: string) {
    const env = placement.permissions.env.map((name) => process.env[name]);
    this.file = join(placement.dir, HOME, "plugins", `${hash(placement.name).slice(0, 32)}.json`);
    this.key = hash([FORMAT, version, process.version, codeHash, placement, env]);
  }

  async read(): Promise<Probe | undefined> {
    try {
      const { key, probe } = JSON.parse(await readFile(this.file, "utf8"));
      return key === this.key ? Probe.parse(probe) : undefined;
    } catch {
      return undefined;
    }
  }

  /** A folder that cannot be written, or a torn file, only costs the next start a worker. */
  async write(probe: Probe): Promise<void> {
    if (probe.problems.length || probe.dataFiles.length) return;
    try {
      makePrivateFolder(dirname(this.file));
      await writeFile(this.file, JSON.stringify({ format: FORMAT, key: this.key, probe }));
    } catch {}
  }
}

function hash(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex");
}
