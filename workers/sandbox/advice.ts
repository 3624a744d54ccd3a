import { existsSync, readFileSync } from "node:fs";
import { findOnPath } from "./runtime.js";

export interface System {
  platform: NodeJS.Platform;
  /** Where bubblewrap is installed, if it is. */
  bwrap?: string;
  appArmorForbids: boolean;
  isContainer: boolean;
  /** The value of CONCLAVE_SANDBOX. */
  chosen?: string;
}

const APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

function thisSystem(): System {
  return {
    platform: process.platform,
    bwrap: findOnPath("bwrap"),
    appArmorForbids: existsSync(APPARMOR) && readFileSync(APPARMOR, "utf8").trim() === "1",
    isContainer: ["/.dockerenv", "/run/.containerenv"].some(existsSync) || "KUBERNETES_SERVICE_HOST" in process.env,
    chosen: process.env.CONCLAVE_SANDBOX,
  };
}

const GAPS = {
  unixSockets: "this kernel's Landlock sandbox allows no Unix sockets, whatever is granted. Use TCP or a full sandbox.",
  metadata: "under Landlock, programs and plugins with addons cannot watch files or set their mode, owner or times.",
};

/** Why no grant will help, and what will. The text begins in lower case, to follow a colon. */
export function explainGap(gap: keyof typeof GAPS): string {
  return `${GAPS[gap]} ${wayOut()}`;
}

/** How to get the strongest sandbox on a system, in whole sentences. */
export function wayOut({ platform, bwrap, appArmorForbids, isContainer, chosen }: System = thisSystem()): string {
  if (platform === "win32") return "Run Conclave in WSL 2, and install bubblewrap there.";
  if (platform !== "linux") return "Run Conclave on Linux, as in a virtual machine, and install bubblewrap there.";
  if (chosen === "landlock" || chosen === "none") return "To get a full sandbox, unset CONCLAVE_SANDBOX.";
  const install = bwrap ? "" : "install bubblewrap, and ";
  if (isContainer) {
    const options = ["seccomp", "apparmor", "systempaths"].map((name) => `--security-opt ${name}=unconfined`).join(" ");
    return `To get a full sandbox, ${install}let the container make namespaces: docker run ${options}.`;
  }
  if (appArmorForbids) {
    const profile = `abi <abi/4.0>, profile bwrap ${bwrap ?? "/usr/bin/bwrap"} flags=(unconfined) { userns, }`;
    return (
      `AppArmor forbids user namespaces here. To get a full sandbox, ${install}put \`${profile}\` in ` +
      "/etc/apparmor.d/bwrap, then run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
    );
  }
  const settings = "user.max_user_namespaces above 0, and on Debian kernel.unprivileged_userns_clone=1";
  return `To get a full sandbox, ${install}allow user namespaces (sysctl ${settings}).`;
}
