/** Every state of a plugin, and the states that may follow it. */
export const LIFECYCLE = {
  /** Known from the config or a manifest. None of its code has run. */
  discovered: ["loaded", "disabled", "failed", "destroyed"],
  /** Its code is loaded in its placement. */
  loaded: ["validated", "failed", "destroyed"],
  /** Its config fits its schema. It stays here while a dependency is missing. */
  validated: ["registered", "failed", "destroyed"],
  /** It can be called. It stays here until its first use. */
  registered: ["initialized", "failed", "destroyed"],
  /** Its dependencies are active and its `setup` has finished. */
  initialized: ["active", "failed", "destroyed"],
  /** It takes calls and events. */
  active: ["destroyed"],
  /** A step failed and was rolled back. Trying again starts a new life at `discovered`. */
  failed: ["destroyed"],
  disabled: ["destroyed"],
  destroyed: [],
} as const;

export type State = keyof typeof LIFECYCLE;

export function canMove(from: State, to: State): boolean {
  return (LIFECYCLE[from] as readonly State[]).includes(to);
}
