import { failure } from "../../protocol/call/replies.js";
import type { Run } from "../../protocol/call/run.js";
import { newRunId } from "../../protocol/call/run-id.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson } from "../../protocol/json.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Logger } from "../log.js";
import type { Launcher } from "./launcher.js";
import { type Mask, maskHistory } from "./mask.js";
import type { LaunchOptions, StartOptions } from "./options.js";
import { closed, type Supervisor } from "./supervisor.js";
import type { Threads } from "./threads.js";
import { keepUnrecorded } from "./unfinished/unfinished.js";
import type { MessageOptions, Replies } from "./waits/replies.js";

const MAX_ID_LENGTH = 512;

export interface RunsDeps {
  config: ActiveConfig;
  launcher: Launcher;
  supervisor: Supervisor;
  replies: Replies;
  threads: Threads;
  store(): Promise<Store>;
  mask: Mask;
  log: Logger;
  isClosed(): boolean;
}

/** Starts runs. One that has no conversation and no record goes straight to its first call. */
export class Runs {
  constructor(private readonly deps: RunsDeps) {}

  start(input: unknown, options: StartOptions): Promise<Result> {
    const { config, launcher, supervisor } = this.deps;
    const { runId = newRunId(), conversation, user, claims } = options;
    const run: Run = { id: runId, conversation, user, claims };
    const refusal = this.refusal(run, options);
    if (refusal) return Promise.resolve(failure(runId, refusal));
    if (options.record ?? config.records) {
      const arrivedAt = Date.now();
      return supervisor.supervise(run, options, ({ signal, deadline, onLaunch }) =>
        this.recordedTurn(run, input, { ...options, signal, deadline, onLaunch, arrivedAt }),
      );
    }
    if (conversation === undefined) return launcher.launch(run, input, options);
    return supervisor.supervise(run, options, (bounds) => this.unrecordedTurn(run, input, { ...options, ...bounds }));
  }

  private recordedTurn(run: Run, input: unknown, options: MessageOptions): Promise<Result> {
    const { config, replies, threads, mask } = this.deps;
    if (run.conversation !== undefined) return replies.start(run, input, options);
    // A chat is recognised by its masked words, since a history that is rebuilt from records has only those.
    if (options.history && !options.isHistoryMasked && mask.isOn()) {
      return maskHistory(options.history, mask).then((history) =>
        this.recordedTurn(run, input, { ...options, history, isHistoryMasked: true }),
      );
    }
    const start = (placed: Run) => replies.start(placed, input, options);
    return config.mayPause ? threads.follow(run, input, options, start) : start(run);
  }

  /** If the turn fails after an effect, the conversation's later turns are told. */
  private async unrecordedTurn(run: Run, input: unknown, options: LaunchOptions): Promise<Result> {
    const { config, launcher, store, mask, log } = this.deps;
    run.effects = [];
    const result = await launcher.launch(run, input, options);
    if (result.ok || run.effects.length === 0) return result;
    try {
      const request = copyJson(input, "INVALID_INPUT", Infinity);
      await keepUnrecorded(await store(), mask, run, options.agent ?? config.entry, request, result);
    } catch (err) {
      log.warn({ err, run: run.id }, "could not keep the effects of a failed run");
    }
    return result;
  }

  /** Why a run cannot start, if there is a reason. */
  refusal({ id, conversation, user }: Run, { timeout = 0, runId }: StartOptions = {}): ConclaveError | undefined {
    if (this.deps.isClosed()) return closed();
    if (typeof timeout !== "number" || !(timeout >= 0)) {
      return new ConclaveError("INVALID_INPUT", "timeout must be a number of milliseconds");
    }
    // A client resolves these as steps in a path, so no URL could name the run.
    if (runId === "." || runId === "..") return new ConclaveError("INVALID_INPUT", 'runId must not be "." or ".."');
    const faulty = !isId(id) ? "runId" : !isId(conversation) ? "conversation" : !isId(user) ? "user" : undefined;
    return faulty && new ConclaveError("INVALID_INPUT", `${faulty} must be text of 1 to ${MAX_ID_LENGTH} characters`);
  }
}

function isId(id: unknown): boolean {
  return id === undefined || (typeof id === "string" && id.length > 0 && id.length <= MAX_ID_LENGTH);
}
