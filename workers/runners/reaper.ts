import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename } from "node:path";

/**
 * However the host dies, the shell's pipe closes. It then kills the process groups that it was last told of, and
 * removes their homes from its working folder.
 */
const SCRIPT = [
  "while read -r first && read -r second; do groups=$first; homes=$second; done",
  '[ -z "$groups" ] || kill -s KILL -- $groups',
  '[ -z "$homes" ] || { cd "$0" && rm -rf -- $homes; }',
].join("\n");

export type Watched = { pid?: number; home?: string };

/** Sees to it that no child outlives the host. */
export class Reaper {
  private shell?: ChildProcess;

  /** Replaces the list of children. Each leads a process group. */
  watch(children: Watched[]): void {
    if (process.platform === "win32") return;
    if (!this.shell) {
      this.shell = spawn("/bin/sh", ["-c", SCRIPT, tmpdir()], {
        stdio: ["pipe", "ignore", "ignore"],
        detached: true,
        env: {},
      });
      this.shell.on("error", () => {}).unref();
      (this.shell.stdin as Socket | null)?.on("error", () => {}).unref();
    }
    const groups = children.flatMap(({ pid }) => (pid ? [-pid] : []));
    const homes = children.flatMap(({ home }) => (home ? [basename(home)] : []));
    this.shell.stdin?.write(`${groups.join(" ")}\n${homes.join(" ")}\n`);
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
