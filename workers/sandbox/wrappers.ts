import { statSync } from "node:fs";
import { dirname } from "node:path";

/** What a child is to see of the machine. No path lies within another that gives as much. */
export interface View {
  mounts: { path: string; writable: boolean }[];
  links: [link: string, target: string][];
  cwd: string;
  network: boolean;
}

/** A program of the operating system that confines another. It gives the words to put before the command. */
export type Wrapper = (view: View) => string[];

const bubblewrap: Wrapper = ({ mounts, links, cwd, network }) => [
  ...["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"],
  ...(network ? ["--share-net"] : []),
  ...mounts.flatMap(({ path, writable }) => [writable ? "--bind" : "--ro-bind", path, path]),
  ...links.flatMap(([link, target]) => ["--symlink", target, link]),
  ...["--proc", "/proc", "--dev-bind", "/dev/null", "/dev/null"],
  ...["--dir", cwd, "--chdir", cwd, "--remount-ro", "/", "--"],
];

/**
 * The same view built by hand, since namespaces alone would leave Unix sockets on disk in reach. The new root is laid
 * over /sys, which every Linux has and no plugin needs.
 */
const unshare: Wrapper = ({ mounts, links, cwd, network }) => {
  const root = "/sys";
  const inside = (paths: string[]) => paths.map((path) => quote(root + path)).join(" ");
  const all = [...mounts, { path: "/dev/null", writable: true }];
  const paths = all.map(({ path }) => path);
  const files = paths.filter((path) => !statSync(path).isDirectory());
  const folders = paths.map((path) => (files.includes(path) ? dirname(path) : path));
  const table = all.map(({ path, writable }) =>
    [escapeField(path), escapeField(root + path), "none", writable ? "rbind" : "rbind,ro"].join(" "),
  );
  const script = [
    "set -e",
    `mount -n -t tmpfs tmpfs ${root}`,
    `mkdir -p ${inside([...folders, ...links.map(([link]) => dirname(link)), cwd, "/proc"])}`,
    `touch ${inside(files)}`,
    ...links.map(([link, target]) => `ln -s ${quote(target)} ${inside([link])}`),
    `printf '%s\\n' ${[...table, `proc ${root}/proc proc defaults`].map(quote).join(" ")} > ${root}/.mounts`,
    `mount -n -a -T ${root}/.mounts`,
    // The shell stays as process 1, which would ignore the signals that Node sends to itself.
    // Its own remarks on how Node ended are not the plugin's output.
    "exec 9>&2 2>/dev/null",
    `(exec unshare --root=${root} --wd=${quote(cwd)} "$@" 2>&9 9>&-)`,
    "exit $?",
  ];
  const namespaces = ["--map-root-user", "--mount", "--pid", "--ipc", ...(network ? [] : ["--net"])];
  return ["unshare", ...namespaces, "--kill-child", "/bin/sh", "-c", script.join("\n"), "sh"];
};

/** Files are left to Node's permission model. */
const sandboxExec: Wrapper = ({ network }) => {
  const rules = ["(version 1)", "(allow default)", "(deny signal)", "(allow signal (target self))"];
  return ["sandbox-exec", "-p", [...rules, ...(network ? [] : ["(deny network*)"])].join("")];
};

/** For each system, the best first. */
export const WRAPPERS: Partial<Record<NodeJS.Platform, Record<string, Wrapper>>> = {
  linux: { bubblewrap, unshare },
  darwin: { "sandbox-exec": sandboxExec },
};

function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** As fstab(5) writes blanks and backslashes. */
function escapeField(path: string): string {
  return path.replace(/[ \t\n\\]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`);
}
