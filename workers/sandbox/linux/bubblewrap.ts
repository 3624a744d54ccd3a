import { INPUT_FD, type Wrapper } from "../policy.js";
import { DEVICES, viewOf } from "../view.js";
import { filterOf, lacksFilter } from "./filter.js";
import { installed, LAUNCHER, launchInput, withLauncher } from "./launch.js";

/** The launcher needs these to set up the network namespace, and drops them before the program starts. */
const TO_LISTEN = ["--uid", "0", "--gid", "0", "--cap-add", "CAP_NET_BIND_SERVICE", "--cap-add", "CAP_NET_ADMIN"];

export function bubblewrap(): Wrapper {
  const file = installed("bwrap");
  return {
    lacks: lacksFilter,
    wrap(policy, words) {
      const { network, cwd, env } = policy;
      const relay = Array.isArray(network) ? network : undefined;
      const { mounts, links } = viewOf(relay ? withLauncher(policy) : policy);
      const filter = filterOf(policy);
      // The variables are the program's alone: bubblewrap itself, which is not confined, would obey LD_PRELOAD.
      const variables = ["--unsetenv", "PWD", ...Object.entries(env).flatMap((pair) => ["--setenv", ...pair])];
      const input = relay
        ? launchInput(policy, words, { hasOwnNetwork: true })
        : Buffer.from(`${variables.join("\0")}\0`);
      const args = [
        ...["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"],
        ...(network === true ? ["--share-net"] : []),
        ...(relay ? TO_LISTEN : ["--args", String(INPUT_FD)]),
        ...(filter ? ["--seccomp", String(INPUT_FD + 1)] : []),
        ...mounts.flatMap(({ path, writable }) => [writable ? "--bind" : "--ro-bind", path, path]),
        ...links.flatMap(([link, target]) => ["--symlink", target, link]),
        ...DEVICES.flatMap((device) => ["--dev-bind", device, device]),
        ...["--proc", "/proc", "--remount-ro", "/proc", "--dir", cwd, "--chdir", cwd, "--remount-ro", "/", "--"],
        ...(relay ? LAUNCHER : words),
      ];
      return { file, args, cwd, env: {}, inputs: filter ? [input, filter] : [input], relay };
    },
  };
}
