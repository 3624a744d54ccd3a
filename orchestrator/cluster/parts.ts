import type { Secrets } from "../../config/secrets.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { Describer } from "../dispatch/describer.js";
import type { Dispatcher } from "../dispatch/dispatcher.js";
import type { Events } from "../dispatch/events.js";
import type { InFlight } from "../dispatch/in-flight.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Logger } from "../log.js";
import type { Definitions } from "../runs/definitions.js";
import type { Owners } from "../runs/owners.js";
import type { Recorder } from "../runs/recorder.js";
import type { NewRecording } from "../runs/recording/stored-recording.js";
import type { Runs } from "../runs/runs.js";
import type { Supervisor } from "../runs/supervisor.js";
import type { Tasks } from "../runs/tasks.js";

/** What the cluster may use of the orchestrator. Each of its files picks the members that it needs. */
export interface ClusterParts {
  config: ActiveConfig;
  registry: Pick<Registry, "slots" | "slot" | "pluginOf" | "coordinatorOf" | "activate" | "isDueToRestart">;
  dispatcher: Pick<Dispatcher, "send">;
  describer: Describer;
  events: Pick<Events, "local" | "invalidate">;
  inFlight: InFlight;
  runs: Pick<Runs, "refusal">;
  supervisor: Pick<Supervisor, "supervise" | "cancel">;
  recorder: Pick<Recorder, "read" | "enqueue" | "resume" | "conclude" | "ifCutOff">;
  definitions: Pick<Definitions, "stampOf">;
  newRecording: NewRecording;
  owners: Pick<Owners, "join" | "isAlive" | "isSelf">;
  tasks: Tasks;
  secrets: Secrets;
  log: Logger;
  store(): Promise<Store>;
  isClosed(): boolean;
}
