import type { Traits } from "../../protocol/plugin/instance.js";
import { DEFAULT_START_TIMEOUT, type Placement } from "../../protocol/plugin/placement.js";

export type Settings = Required<Pick<Placement, "concurrency" | "warm" | "idempotent" | "startTimeout">>;

/** The config wins over the plugin's `defaults`, which are unknown until the plugin has been loaded. */
export function settingsOf(placement: Placement, defaults: Traits["defaults"] = {}): Settings {
  return {
    concurrency: placement.concurrency ?? defaults.concurrency ?? "parallel",
    warm: placement.warm ?? defaults.warm ?? false,
    idempotent: placement.idempotent ?? defaults.idempotent ?? false,
    startTimeout: placement.startTimeout ?? defaults.startTimeout ?? DEFAULT_START_TIMEOUT,
  };
}
