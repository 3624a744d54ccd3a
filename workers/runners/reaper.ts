import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";

/** However the host dies, the shell's pipe closes, and it kills the process groups that it was last told of. */
const SCRIPT = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -s KILL -- $groups';

/** Sees to it that no child outlives the host. */
export class Reaper {
  private shell?: ChildProcess;

  /** `leaders` replaces the list of process groups. */
  watch(leaders: (number | undefined)[]): void {
    if (process.platform === "win32") return;
    if (!this.shell) {
      this.shell = spawn("/bin/sh", ["-c", SCRIPT], { stdio: ["pipe", "ignore", "ignore"], detached: true, env: {} });
      this.shell.on("error", () => {}).unref();
      (this.shell.stdin as Socket | null)?.on("error", () => {}).unref();
    }
    this.shell.stdin?.write(`${leaders.flatMap((pid) => (pid ? [-pid] : [])).join(" ")}\n`);
  }

  /** Waits for the shell, which would otherwise stay a zombie. */
  async close(): Promise<void> {
    const { shell } = this;
    this.shell = undefined;
    if (!shell?.pid || shell.exitCode !== null || shell.signalCode) return;
    shell.ref();
    shell.stdin?.end();
    await once(shell, "exit");
  }
}
