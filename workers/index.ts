import type { Log } from "../protocol/plugin/context.js";
import { type Instance, LocalInstance } from "../protocol/plugin/instance.js";
import type { Placement } from "../protocol/plugin/placement.js";
import type { ConfigScope } from "../protocol/plugin/plugin.js";
import type { Bundler } from "./code/bundle.js";
import { runProgram } from "./guest/linker.js";
import { nodeLoader } from "./guest/node-loader.js";
import type { IsolatedLoader } from "./host/index.js";

/** Loads plugins' files into their placements. Each orchestrator has one, and imports its parts as it needs them. */
export class Workers {
  private bundler?: Promise<Bundler>;
  private isolated?: Promise<IsolatedLoader>;

  /** `holdsSecret` says whether a text holds one of the deployment's secrets. */
  constructor(private readonly holdsSecret: (text: string) => boolean) {}

  /** A plugin's own files, and a hash that changes when any of them does. Runs none of its code. */
  async fingerprint(placement: Placement): Promise<{ hash: string; files: string[] }> {
    const { hash, files } = await (await this.getBundler()).bundle(placement);
    return { hash, files };
  }

  /** Loads the code and checks its config, without running `setup`. */
  async load(placement: Placement, scope: ConfigScope, log: Log): Promise<Instance> {
    const bundler = await this.getBundler();
    const bundle = await bundler.bundle(placement);
    if (placement.isolation === "inline") {
      return new LocalInstance(await runProgram(bundle.program, nodeLoader), placement.config, scope);
    }
    this.isolated ??= import("./host/index.js").then(({ IsolatedLoader }) => new IsolatedLoader(bundler));
    return (await this.isolated).load(placement, bundle, scope, log);
  }

  /** Waits until every worker has really exited. */
  async close(): Promise<void> {
    await (await this.isolated)?.close();
  }

  private getBundler(): Promise<Bundler> {
    this.bundler ??= Promise.all([import("./code/bundle.js"), import("./code/credentials.js")]).then(
      ([{ Bundler }, { Credentials }]) => new Bundler(new Credentials(this.holdsSecret)),
    );
    return this.bundler;
  }
}
