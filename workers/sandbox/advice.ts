import { existsSync, readFileSync } from "node:fs";
import { findOnPath } from "./runtime.js";

export interface System {
  platform: NodeJS.Platform;
  /** Where bubblewrap is installed, if it is. */
  bwrap?: string;
  appArmorForbids: boolean;
  isContainer: boolean;
}

const APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

function thisSystem(): System {
  return {
    platform: process.platform,
    bwrap: findOnPath("bwrap"),
    appArmorForbids: existsSync(APPARMOR) && readFileSync(APPARMOR, "utf8").trim() === "1",
    isContainer: ["/.dockerenv", "/run/.containerenv"].some(existsSync) || "KUBERNETES_SERVICE_HOST" in process.env,
  };
}

/** How to get the strongest sandbox on a system, in whole sentences. */
export function wayOut({ platform, bwrap, appArmorForbids, isContainer }: System = thisSystem()): string {
  if (platform === "win32") return "Run Conclave in WSL 2, and install bubblewrap there.";
  if (platform !== "linux") return "Run Conclave on Linux, as in a virtual machine, and install bubblewrap there.";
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
