import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { constants } from "node:os";
import { delimiter, resolve } from "node:path";
import { ConclaveError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/plugin/context.js";
import type { Program, ProgramExit, SpawnOptions } from "../../protocol/plugin/program.js";
import { realPath } from "../code/paths.js";
import { type Confinement, confinementOf } from "../sandbox/confinement.js";
import { type Grantee, policyOf } from "../sandbox/grants.js";
import { programHints } from "../sandbox/hints.js";
import { type Sandbox, unconfined } from "../sandbox/index.js";
import { HostList } from "../sandbox/network/hosts.js";
import { refusalReporter } from "../sandbox/network/refusals.js";
import { relay } from "../sandbox/network/relay.js";
import type { Command, Policy } from "../sandbox/policy.js";
import { runtimeOf } from "../sandbox/runtime.js";
import { start } from "../sandbox/start.js";
import { variableHints } from "../sandbox/variables.js";
import { hostRuntime } from "../sandbox/view.js";
import { makeHome, removeHome } from "./home.js";
import { sigkill, treeOf, usesMore } from "./processes.js";
import { Reaper, type Watched } from "./reaper.js";

const TICK = 50;

/** What a program was given. One in full trust has only its variables. */
type Surroundings = { variables: string[]; home?: string; confinement?: Confinement };

/** The programs that one orchestrator's plugins have started. */
export class Programs {
  private readonly running = new Map<Program, Watched>();
  private readonly reaper = new Reaper();
  private isClosed = false;

  constructor(private readonly sandbox: Sandbox) {}

  async start(grantee: Grantee, { command, args = [], cwd = ".", env }: SpawnOptions, log: Log): Promise<Program> {
    const granted = policyOf(grantee);
    const folder = realPath(resolve(granted.cwd, cwd));
    if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
      throw new ConclaveError("NOT_FOUND", `there is no folder ${folder} (cwd) to run "${command}" in`);
    }
    const { file, read, links, path } = runtimeOf(command, folder);
    const words = [file, ...args];
    if (grantee.permissions.spawn) {
      const trusted = unconfined({ ...granted, cwd: folder, env: { ...granted.env, ...env } }, words);
      return this.run(trusted, grantee, log, { variables: Object.keys(trusted.env) });
    }
    const home = makeHome();
    const policy: Policy = {
      ...granted,
      read: [...read, ...(realPath(file) === process.execPath ? hostRuntime() : []), ...granted.read],
      write: [home, ...granted.write],
      links,
      cwd: folder,
      env: { PATH: path.join(delimiter), HOME: home, TMPDIR: home, ...granted.env, ...env },
    };
    try {
      const confined = await this.sandbox.confine(policy, words);
      const confinement = confinementOf(policy, await this.sandbox.require(policy));
      return await this.run(confined, grantee, log, { variables: Object.keys(policy.env), home, confinement });
    } catch (error) {
      removeHome(home);
      throw error;
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([...this.running.keys()].map((program) => program.kill()));
    await this.reaper.close();
  }

  private async run(
    command: Command,
    { name, maxMemory }: Grantee,
    log: Log,
    surroundings: Surroundings,
  ): Promise<Program> {
    const { variables, home, confinement } = surroundings;
    if (this.isClosed) throw new ConclaveError("UNAVAILABLE", "the app is closed");
    const child = start(command, ["pipe", "pipe", "pipe"]) as ChildProcessWithoutNullStreams;
    const { pid, stdin, stdout, stderr } = child;
    if (!pid) throw (await once(child, "error"))[0];
    let hasExited = false;
    let outOfMemory = false;
    const kill = () => {
      if (hasExited) return exited;
      for (const each of [...treeOf(pid).reverse(), -pid, pid]) sigkill(each);
      return exited;
    };
    const ticker = setInterval(() => {
      outOfMemory ||= usesMore(treeOf(pid), maxMemory);
      if (outOfMemory) kill();
    }, TICK).unref();
    const exited = new Promise<ProgramExit>((resolve) => {
      child.once("exit", (code, signal) => {
        hasExited = true;
        clearInterval(ticker);
        sigkill(-pid);
        removeHome(home);
        this.running.delete(program);
        this.reaper.watch([...this.running.values()]);
        resolve({ ...exitOf(code, signal), outOfMemory });
      });
    });
    // A program may end without reading its input.
    stdin.on("error", () => {});
    const denials: string[] = [];
    const refuse = refusalReporter(name, (message) => {
      denials.push(message);
      log.warn({ code: "PERMISSION_DENIED" }, message);
    });
    if (command.relay) relay(child, new HostList(command.relay), refuse);
    const hintsFor = (output: string) => [
      ...(confinement ? programHints(output, confinement) : []),
      ...variableHints(output, variables),
    ];
    const program: Program = { stdin, stdout, stderr, exited, denials, hintsFor, kill };
    this.running.set(program, { pid, home });
    this.reaper.watch([...this.running.values()]);
    return program;
  }
}

/** The programs that make up a sandbox report a signal as 128 plus its number, as a shell does. */
function exitOf(code: number | null, signal: string | null): Pick<ProgramExit, "code" | "signal"> {
  const name = signal ?? Object.entries(constants.signals).find(([, number]) => number + 128 === code)?.[0];
  return name ? { code: null, signal: name } : { code, signal: null };
}
