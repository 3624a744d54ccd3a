import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ConclaveError } from "../../protocol/errors.js";
import type { Command, Policy } from "./policy.js";
import { viewOf } from "./view.js";
import { WRAPPERS, type Wrapper } from "./wrappers.js";

/** The wrapper that works on this host, if one does, and why each better one does not. */
export type Detected = { name?: string; wrap?: Wrapper; rejected: string[] };

/** Turns a policy and a command line into the command that enforces the policy. */
export class Sandbox {
  private detected?: Promise<Detected>;

  /** A wrapper counts only if a program really starts in it: many hosts install one and forbid its namespaces. */
  detect(): Promise<Detected> {
    this.detected ??= detect(process.env.CONCLAVE_SANDBOX);
    return this.detected;
  }

  /** Throws if this host cannot enforce the policy. */
  async confine(policy: Policy, words: string[]): Promise<Command> {
    const { name, wrap } = await this.detect();
    if (Array.isArray(policy.network) || !wrap || (!policy.guarded && name !== "bubblewrap")) {
      throw new ConclaveError("INVALID_CONFIG", `this host cannot enforce the permissions of "${policy.name}"`);
    }
    return unconfined(policy, [...wrap(viewOf({ ...policy, network: policy.network })), ...words]);
  }
}

export function unconfined({ cwd, env }: Policy, [file, ...args]: string[]): Command {
  return { file: file as string, args, cwd, env };
}

async function detect(only: string | undefined): Promise<Detected> {
  const rejected: string[] = [];
  const view = viewOf({ read: [], write: [], links: new Map(), cwd: "/", network: false });
  for (const [name, wrap] of Object.entries(WRAPPERS[process.platform] ?? {})) {
    try {
      if (only && only !== name) throw new Error(`CONCLAVE_SANDBOX is ${only}`);
      const [file, ...args] = wrap(view) as [string, ...string[]];
      await promisify(execFile)(file, [...args, process.execPath, "--version"], { env: {}, timeout: 30_000 });
      return { name, wrap, rejected };
    } catch (error) {
      const { code, stderr, message } = error as Error & { code?: string; stderr?: string };
      rejected.push(`${name}: ${code === "ENOENT" ? "not installed" : (stderr || message).trim().split("\n")[0]}`);
    }
  }
  return { rejected };
}
