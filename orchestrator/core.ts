import type { Plan } from "../config/plan.js";
import type { LogLevel } from "../config/schema.js";
import type { Secrets } from "../config/secrets.js";
import type { Result } from "../protocol/plugin/context.js";
import type { Catalog } from "../protocol/plugin/plugin.js";
import type { Store } from "../protocol/plugin/store.js";
import { Workers } from "../workers/index.js";
import { Conversations } from "./conversations/conversations.js";
import { Handoffs } from "./conversations/handoffs.js";
import { PluginContext } from "./dispatch/context.js";
import { Describer } from "./dispatch/describer.js";
import { Dispatcher } from "./dispatch/dispatcher.js";
import { Events } from "./dispatch/events.js";
import { Executor } from "./dispatch/executor.js";
import { InFlight } from "./dispatch/in-flight.js";
import { Leftovers } from "./dispatch/leftovers.js";
import type { Remote } from "./dispatch/remote.js";
import { Requests } from "./dispatch/requests.js";
import { CallTracker } from "./dispatch/tracker.js";
import { ActiveConfig } from "./lifecycle/active-config.js";
import { Deployer } from "./lifecycle/deploy.js";
import { Registry } from "./lifecycle/registry.js";
import { Retirements } from "./lifecycle/retirements.js";
import type { VersionDeps } from "./lifecycle/version.js";
import type { Logger } from "./log.js";
import { Archive } from "./runs/archive.js";
import { Attempts } from "./runs/attempts.js";
import { Batches } from "./runs/batches.js";
import { Definitions } from "./runs/definitions.js";
import { deskFinder } from "./runs/desks.js";
import { Drafts } from "./runs/drafts.js";
import { forget, type Subject } from "./runs/forget.js";
import { Launcher } from "./runs/launcher.js";
import { masker } from "./runs/mask.js";
import type { RunOptions } from "./runs/options.js";
import { Owners } from "./runs/owners.js";
import { Recorder } from "./runs/recorder.js";
import { type RecordingOptions, StoredRecording } from "./runs/recording/stored-recording.js";
import { Retention } from "./runs/retention.js";
import { RunIndex } from "./runs/run-index.js";
import { Runs } from "./runs/runs.js";
import { Supervisor } from "./runs/supervisor.js";
import { Tasks } from "./runs/tasks.js";
import { Threads } from "./runs/threads.js";
import { Turns } from "./runs/turns.js";
import { Announcer } from "./runs/waits/announcer.js";
import { Continuations } from "./runs/waits/continuations.js";
import { Decisions } from "./runs/waits/decisions.js";
import { Ledger } from "./runs/waits/ledger.js";
import { WaitLists } from "./runs/waits/lists.js";
import { Replies } from "./runs/waits/replies.js";
import { Waker } from "./runs/waits/waker.js";
import { Schedules } from "./schedules/schedules.js";
import { Ticker } from "./schedules/ticker.js";

export interface CoreOptions {
  catalog: Catalog;
  log: Logger;
  /** Overrides the config's. */
  logLevel: LogLevel | undefined;
  secrets: Secrets;
  /** The groups that this process hosts. */
  groups: string[];
  lazy: boolean;
  /** The other processes, once this one has joined them. */
  remote(): Remote | undefined;
  isClosed(): boolean;
}

/** Runs whose records are kept apart from the app's. Close it before its store. */
export interface SeparateRuns {
  run(input: unknown, options: RunOptions): Promise<Result>;
  runs: Archive;
  close(): Promise<void>;
}

export type Core = ReturnType<typeof assemble>;

/**
 * Makes the parts of one orchestrator, and hands each the few others that it needs. Nothing is global, so several
 * orchestrators can live in one process.
 */
export function assemble(plan: Plan, options: CoreOptions) {
  const config = new ActiveConfig(plan, options.groups, options.lazy);
  const plugins = assemblePlugins(config, options);
  const recordIn = (store: Store): SeparateRuns => {
    const { runs, archive, tasks, owners } = assembleRuns(config, plugins, options, store);
    const close = async () => {
      await tasks.idle();
      await owners.leave();
    };
    return { run: (input, settings) => runs.start(input, settings), runs: archive, close };
  };
  return {
    config,
    log: options.log,
    secrets: options.secrets,
    recordIn,
    ...plugins,
    ...assembleRuns(config, plugins, options),
  };
}

/** The parts that load plugins and carry calls to them. */
function assemblePlugins(config: ActiveConfig, { catalog, log, logLevel, secrets, remote, isClosed }: CoreOptions) {
  const workers = new Workers((text) => secrets.areIn(text));
  const inFlight = new InFlight();
  const leftovers = new Leftovers();
  const retirements = new Retirements({ config, inFlight });
  const onChange = () => events.invalidate();
  const registry: Registry = new Registry({
    ...{ config, retirements, remote, isClosed, onChange },
    execute: (slot, call, payload) => executor.execute(slot, call, payload),
  });
  const executor = new Executor({ config, registry, retirements, leftovers });
  const tracker = new CallTracker({ registry, inFlight, leftovers, secrets, log });
  const dispatcher = new Dispatcher({ config, registry, retirements, inFlight, tracker, remote });
  const events: Events = new Events({ config, registry, dispatcher, remote });
  const describer = new Describer({ registry, dispatcher, remote });
  const forContexts = { config, registry, events, describer, requests: new Requests({ registry, dispatcher }) };
  const forVersions: VersionDeps = {
    ...{ catalog, workers, log, logLevel, secrets },
    makeContext: (version, call) => new PluginContext(forContexts, version, call),
    onRegistration: onChange,
    onMove: (version, from) => events.announceMove(version, from),
  };
  const deployer = new Deployer({ config, registry, retirements, forVersions });
  return { workers, inFlight, registry, dispatcher, events, describer, deployer };
}

/** The parts that start runs and keep their records. */
function assembleRuns(
  config: ActiveConfig,
  { inFlight, registry, dispatcher, events, describer }: ReturnType<typeof assemblePlugins>,
  { log, secrets, remote, isClosed }: CoreOptions,
  separate?: Store,
) {
  const store = () => (separate ? Promise.resolve(separate) : registry.store());
  const mask = masker({ config, registry });
  const tasks = new Tasks();
  const owners: Owners = new Owners({
    store,
    remote,
    onLost: (reason) => supervisor.stopAll(reason),
    onCancel: (id) => void supervisor.cancel((run) => run.id === id),
  });
  const turns = new Turns({ config, store, owners, log });
  const supervisor = new Supervisor({ turns, tasks, inFlight, secrets, isClosed });
  const launcher = new Launcher({ config, dispatcher, events, isRehearsal: separate !== undefined });
  const definitions = new Definitions({ config, registry, store, remote });
  const index = new RunIndex({ store, tasks, log, isClosed });
  const retention = new Retention({ config, store, tasks, log, isClosed });
  const ledger = new Ledger(store);
  const lists = new WaitLists(store, ledger);
  const announcer = new Announcer({ events: separate ? undefined : events, store, ledger, mask, owners, tasks, log });
  const forRecordings = {
    lists,
    ledger,
    announcer,
    store,
    mask,
    registry,
    describer,
    events,
    owners,
    remote,
    tasks,
    secrets,
    log,
    definitions,
  };
  const newRecording = (runId: string, how: RecordingOptions) => new StoredRecording(forRecordings, runId, how);
  const deskFor = deskFinder({ config, store: () => registry.store() });
  const attempts = new Attempts({ store, definitions, launcher, newRecording, log });
  const recorder = new Recorder({
    deskFor,
    store,
    owners,
    definitions,
    index,
    retention,
    drafts: new Drafts({ config, mask }),
    attempts,
    ledger,
    isClosed,
  });
  const continuations = new Continuations({ ledger, recorder, supervisor, owners, tasks, log });
  const decisions = new Decisions({ config, ledger, recorder, definitions, describer, continuations, mask });
  const waker = new Waker({
    announcer,
    lists,
    ledger,
    recorder,
    continuations,
    owners,
    registry,
    tasks,
    log,
    isClosed,
  });
  const ticker = new Ticker({ config, store, recorder, continuations, attempts, registry, tasks, log, isClosed });
  const replies = new Replies({ deskFor, config, ledger, lists, recorder, continuations, registry, dispatcher, mask });
  const threads = new Threads({ config, store, mask });
  const runs = new Runs({ config, launcher, supervisor, replies, threads, store, mask, log, isClosed });
  const batches = new Batches({ store, owners, definitions });
  const archive = new Archive({
    config,
    store,
    runs,
    supervisor,
    recorder,
    attempts,
    owners,
    ...{ ledger, lists, decisions, continuations, waker, ticker },
    index,
    batches,
    registry,
    log,
    isClosed,
    remote,
  });
  const forForgetting = { config, store, supervisor, events, cancel: (id: string) => archive.cancel(id) };
  const conversations = new Conversations({ ...forForgetting, recorder, mask, index, isClosed });
  return {
    waker,
    ticker,
    schedules: new Schedules({ config, store, recorder }),
    handoffs: new Handoffs({ store, conversations }),
    store,
    tasks,
    owners,
    conversations,
    supervisor,
    definitions,
    newRecording,
    recorder,
    runs,
    archive,
    forget: (subject: Subject) => forget(forForgetting, subject),
  };
}
