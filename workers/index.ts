import type { Log } from "../protocol/plugin/context.js";
import { type Instance, LocalInstance } from "../protocol/plugin/instance.js";
import type { Placement } from "../protocol/plugin/placement.js";
import type { ConfigScope } from "../protocol/plugin/plugin.js";
import type { Program, SpawnOptions } from "../protocol/plugin/program.js";
import type { Bundle, Bundler } from "./code/bundle.js";
import { runProgram } from "./guest/linker.js";
import { nodeLoader } from "./guest/node-loader.js";
import type { IsolatedLoader } from "./host/index.js";
import type { Programs } from "./runners/programs.js";
import type { Grantee } from "./sandbox/grants.js";
import type { Sandbox } from "./sandbox/index.js";

/** Loads plugins' files into their placements. Each orchestrator has one, and imports its parts as it needs them. */
export class Workers {
  private bundler?: Promise<Bundler>;
  private isolated?: Promise<IsolatedLoader>;
  private programs?: Promise<Programs>;
  private sandbox?: Promise<Sandbox>;

  /** `holdsSecret` says whether a text holds one of the deployment's secrets. */
  constructor(private readonly holdsSecret: (text: string) => boolean) {}

  /** Compiles a plugin's own files as they are now. Runs none of its code. */
  async bundle(placement: Placement): Promise<Bundle> {
    return (await this.getBundler()).bundle(placement);
  }

  /** Loads the code and checks its config, without running `setup`. */
  async load(placement: Placement, bundle: Bundle, scope: ConfigScope, log: Log): Promise<Instance> {
    if (placement.isolation === "inline") {
      return new LocalInstance(await runProgram(bundle.program, nodeLoader), placement.config, scope);
    }
    this.isolated ??= import("./host/index.js").then(
      async ({ IsolatedLoader }) => new IsolatedLoader(await this.getSandbox()),
    );
    return (await this.isolated).load(placement, bundle, scope, log);
  }

  /** Starts a program that has an entry's grants. */
  async spawn(grantee: Grantee, options: SpawnOptions, log: Log): Promise<Program> {
    this.programs ??= import("./runners/programs.js").then(
      async ({ Programs }) => new Programs(await this.getSandbox()),
    );
    return (await this.programs).start(grantee, options, log);
  }

  /** Waits until every worker, program and compiler has really exited. */
  async close(): Promise<void> {
    await Promise.all([this.isolated, this.programs, this.bundler].map(async (part) => (await part)?.close()));
  }

  private getSandbox(): Promise<Sandbox> {
    this.sandbox ??= import("./sandbox/index.js").then(({ Sandbox }) => new Sandbox());
    return this.sandbox;
  }

  private getBundler(): Promise<Bundler> {
    this.bundler ??= Promise.all([import("./code/bundle.js"), import("./code/credentials.js")]).then(
      ([{ Bundler }, { Credentials }]) => new Bundler(new Credentials(this.holdsSecret)),
    );
    return this.bundler;
  }
}
