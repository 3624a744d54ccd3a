import { statSync } from "node:fs";
import { dirname } from "node:path";
import type { Wrapper } from "../policy.js";
import { DEVICES, type View, viewOf } from "../view.js";
import { filterOf, lacksFilter } from "./filter.js";
import { installed, LAUNCHER, launchInput, withLauncher } from "./launch.js";

/** The new root is laid over /sys, which every Linux has and no plugin needs. */
const ROOT = "/sys";

/** Bubblewrap's view, built by hand with util-linux. */
export function unshare(): Wrapper {
  const file = installed("unshare");
  return {
    lacks: lacksFilter,
    wrap(policy, words) {
      const { network, cwd } = policy;
      const hasOwnNetwork = network !== true;
      const namespaces = ["--map-root-user", "--mount", "--pid", "--ipc", "--uts", ...(hasOwnNetwork ? ["--net"] : [])];
      const script = scriptOf(viewOf(withLauncher(policy)), cwd, file);
      return {
        file,
        args: [...namespaces, "--kill-child", "/bin/sh", "-c", script, "sh", ...LAUNCHER],
        cwd,
        env: {},
        inputs: [launchInput(policy, words, { hasOwnNetwork, filter: filterOf(policy) })],
        relay: Array.isArray(network) ? network : undefined,
      };
    },
  };
}

function scriptOf({ mounts, links }: View, cwd: string, unshare: string): string {
  const inside = (paths: string[]) => paths.map((path) => quote(ROOT + path)).join(" ");
  const all = [...mounts, ...DEVICES.map((path) => ({ path, writable: false }))];
  const paths = all.map(({ path }) => path);
  const files = paths.filter((path) => !statSync(path).isDirectory());
  const folders = paths.map((path) => (files.includes(path) ? dirname(path) : path));
  const table = all.map(({ path, writable }) =>
    [escapeField(path), escapeField(ROOT + path), "none", writable ? "rbind" : "rbind,ro"].join(" "),
  );
  return [
    "set -e",
    `mount -n -t tmpfs tmpfs ${ROOT}`,
    `mkdir -p ${inside([...folders, ...links.map(([link]) => dirname(link)), cwd, "/proc"])}`,
    `touch ${inside(files)}`,
    ...links.map(([link, target]) => `ln -s ${quote(target)} ${inside([link])}`),
    // If the host is root, the kernel's settings in a writable /proc would be the program's to change.
    `printf '%s\\n' ${[...table, `proc ${ROOT}/proc proc ro`].map(quote).join(" ")} > ${ROOT}/.mounts`,
    `mount -n -a -T ${ROOT}/.mounts`,
    `mount -n -o remount,bind,ro ${ROOT}`,
    // The shell stays as process 1, which would ignore the signals that a program sends to itself.
    // Its own remarks on how the program ended are not the plugin's output.
    "exec 9>&2 2>/dev/null",
    `(exec ${quote(unshare)} --root=${ROOT} --wd=${quote(cwd)} "$@" 2>&9 9>&-)`,
    "exit $?",
  ].join("\n");
}

function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** As fstab(5) writes blanks and backslashes. */
function escapeField(path: string): string {
  return path.replace(/[ \t\n\\]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`);
}
