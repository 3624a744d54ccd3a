/** A plugin could otherwise fill the log with names of its own making. */
const MAX_REPORTED = 100;

/** The value of `network` that would allow what was refused: a list, if that was TCP to a host or a lookup of one. */
export function networkGrant(resource: string): string {
  const host = /^(?:DNS for ([\w.-]+)|((?:[\w.-]+|\[[\da-f:.]+\]):\d+))$/i.exec(resource);
  return host ? `[${JSON.stringify(host[1] ?? host[2]?.replace(/:(80|443)$/, ""))}]` : "true";
}

/** Tells of each refused host once, with the YAML that grants it. */
export function refusalReporter(name: string, tell: (message: string) => void): (resource: string) => void {
  const reported = new Set<string>();
  return (resource) => {
    if (reported.has(resource) || reported.size >= MAX_REPORTED) return;
    reported.add(resource);
    tell(`"${name}" may not reach ${resource}; to allow it, set permissions: { network: ${networkGrant(resource)} }`);
  };
}
