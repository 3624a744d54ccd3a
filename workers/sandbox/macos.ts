import type { Policy, Wrapper } from "./policy.js";
import { DEVICES, viewOf } from "./view.js";

const SYSTEM = [
  "/System/Library",
  "/System/Cryptexes",
  "/System/Volumes/Preboot/Cryptexes",
  "/usr/share",
  "/private/var/db/timezone",
];
const NETWORK_FILES = ["/private/etc/ssl", "/private/etc/hosts", "/private/var/run/resolv.conf"];
const SERVICES = ["com.apple.system.opendirectoryd.libinfo", "com.apple.system.notification_center", "com.apple.logd"];
const NETWORK_SERVICES = ["com.apple.dnssd.service", "com.apple.trustd.agent", "com.apple.SystemConfiguration.configd"];

export const sandboxExec: Wrapper = {
  lacks: ({ network }) => (Array.isArray(network) ? "cannot hold a program to a list of hosts" : undefined),
  wrap(policy, words) {
    const { network, guarded, cwd, env } = policy;
    const rules = [
      ...["(version 1)", "(allow default)", "(deny signal)", "(allow signal (target same-sandbox))"],
      ...(network ? [] : ["(deny network*)"]),
      ...(guarded ? [] : nativeRules(policy)),
    ];
    return { file: "/usr/bin/sandbox-exec", args: ["-p", rules.join(""), ...words], cwd, env };
  },
};

/** Machine code must also be kept from files, and from the services that would act for it. */
function nativeRules(policy: Policy): string[] {
  const { mounts } = viewOf(policy);
  const each = (filter: string, names: string[]) => names.map((name) => `(${filter} ${JSON.stringify(name)})`).join("");
  const readable = [...SYSTEM, ...(policy.network ? NETWORK_FILES : []), ...mounts.map(({ path }) => path)];
  const writable = mounts.flatMap(({ path, writable }) => (writable ? [path] : []));
  return [
    "(deny file-read-data file-write* mach-lookup appleevent-send lsopen)",
    "(deny process-info*)(allow process-info* (target same-sandbox))",
    `(allow file-read-data ${each("literal", ["/", policy.cwd, ...DEVICES])}${each("subpath", readable)})`,
    `(allow file-write* ${each("literal", DEVICES)}${each("subpath", writable)})`,
    `(allow mach-lookup ${each("global-name", [...SERVICES, ...(policy.network ? NETWORK_SERVICES : [])])})`,
  ];
}
