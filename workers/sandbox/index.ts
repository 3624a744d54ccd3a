import { ConclaveError } from "../../protocol/errors.js";
import { wayOut } from "./advice.js";
import { bubblewrap } from "./linux/bubblewrap.js";
import { landlock, landlockVersion } from "./linux/landlock.js";
import { unshare } from "./linux/unshare.js";
import { sandboxExec } from "./macos.js";
import type { Command, Policy, Wrapper } from "./policy.js";
import { outputOf } from "./start.js";
import { hostRuntime } from "./view.js";

/** The wrapper that works on this host, if one does, and why each better one does not. */
export type Detected = { name?: string; wrapper?: Wrapper; rejected: string[] };

/** For each system, the best first. */
const WRAPPERS: Partial<Record<NodeJS.Platform, Record<string, () => Wrapper | Promise<Wrapper>>>> = {
  linux: { bubblewrap, unshare, landlock: async () => landlock(await landlockVersion()) },
  darwin: { "sandbox-exec": () => sandboxExec },
};

/** Turns a policy and a command line into the command that enforces the policy. */
export class Sandbox {
  private detected?: Promise<Detected>;

  /** A wrapper counts only if a program really starts in it: many hosts install one and forbid its namespaces. */
  detect(): Promise<Detected> {
    this.detected ??= detect(process.env.CONCLAVE_SANDBOX);
    return this.detected;
  }

  /** Gives the wrapper that enforces a policy, or throws with the way to get one, which ends with `otherwise`. */
  async require(
    policy: Policy,
    otherwise = "grant `permissions: { spawn: true }`, which is full trust",
  ): Promise<Wrapper> {
    const { name, wrapper, rejected } = await this.detect();
    const lack = wrapper ? wrapper.lacks?.(policy) : "there is no working sandbox";
    if (wrapper && !lack) return wrapper;
    const reasons = rejected.length ? ` (${rejected.join("; ")})` : "";
    const cause = [name, lack].filter(Boolean).join(" ") + reasons;
    const alternative = wrapper && Array.isArray(policy.network) ? "grant `permissions: { network: true }`" : otherwise;
    const advice = wayOut();
    throw new ConclaveError(
      "INVALID_CONFIG",
      `this host cannot enforce the permissions of "${policy.name}": ${cause}. ${advice} Or ${alternative}`,
    );
  }

  async confine(policy: Policy, words: string[]): Promise<Command> {
    // The sandboxes take these as C strings, in which a NUL would end one and begin another.
    if ([...words, ...Object.entries(policy.env).flat()].some((text) => text.includes("\0"))) {
      throw new ConclaveError("INVALID_INPUT", "a program's arguments and variables cannot hold a NUL character");
    }
    return (await this.require(policy)).wrap(policy, words);
  }
}

export function unconfined({ cwd, env }: Pick<Policy, "cwd" | "env">, [file, ...args]: string[]): Command {
  return { file: file as string, args, cwd, env };
}

async function detect(only: string | undefined): Promise<Detected> {
  const rejected: string[] = [];
  const policy: Policy = {
    name: "",
    read: hostRuntime(),
    write: [],
    links: new Map(),
    network: false,
    cwd: "/",
    env: {},
  };
  for (const [name, find] of Object.entries(WRAPPERS[process.platform] ?? {})) {
    try {
      if (only && only !== name) throw new Error(`CONCLAVE_SANDBOX is ${only}`);
      const wrapper = await find();
      await outputOf(wrapper.wrap({ ...policy, guarded: true }, [process.execPath, "--version"]));
      return { name, wrapper, rejected };
    } catch (error) {
      rejected.push(`${name}: ${(error as Error).message.trim().split("\n")[0]}`);
    }
  }
  return { rejected };
}
