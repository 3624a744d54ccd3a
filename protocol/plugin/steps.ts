/**
 * Whether any part of a value asks a model agent for a `step`, which answers with its tool results and reasoning. A
 * coordinator may pass on any part of what it is given.
 */
export function holdsStep(whole: unknown): boolean {
  for (const left = [whole]; left.length > 0; ) {
    const value = left.pop();
    if (typeof value !== "object" || value === null) continue;
    if ("$op" in value && value.$op === "step") return true;
    for (const inner of Object.values(value)) if (typeof inner === "object") left.push(inner);
  }
  return false;
}
