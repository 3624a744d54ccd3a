import type { ChildProcess } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createRequire } from "node:module";
import type { BuildFailure, BuildOptions, BuildResult } from "esbuild";

type Api = typeof import("esbuild");

/** The text is a stranger's, and may be made to keep a compiler busy. */
const TIME_LIMIT = 30_000;

/** One app's esbuild, and the process that it builds in. */
export class Esbuild {
  private api?: Api;
  private child?: ChildProcess;
  private readonly builds = new Set<Promise<unknown>>();
  private isClosed = false;

  async build<T extends BuildOptions>(options: T): Promise<BuildResult<T>> {
    const building = withinLimit(this.begin(options) as Promise<BuildResult<T>>);
    this.builds.add(building);
    try {
      return await building;
    } catch (error) {
      // The process is stuck or gone. The next build starts another.
      if (!(error as Partial<BuildFailure>).errors) await this.stop();
      throw error;
    } finally {
      this.builds.delete(building);
      if (this.isClosed && this.builds.size === 0) await this.stop();
    }
  }

  /** Lets the builds that are under way finish, and waits until the process has exited. */
  async close(): Promise<void> {
    this.isClosed = true;
    while (this.builds.size > 0) await Promise.allSettled(this.builds);
    await this.stop();
  }

  private begin(options: BuildOptions): Promise<BuildResult> {
    this.api ??= loadOwnCopy();
    // esbuild does not give out its process, which it starts before `build` returns.
    const note = (message: unknown) => {
      this.child = (message as { process: ChildProcess }).process;
    };
    subscribe("child_process", note);
    try {
      return this.api.build(options);
    } finally {
      unsubscribe("child_process", note);
    }
  }

  private async stop(): Promise<void> {
    const { api, child } = this;
    const isRunning = child?.pid !== undefined && child.exitCode === null && child.signalCode === null;
    const exited = isRunning && once(child, "exit");
    child?.ref();
    await Promise.all([api?.stop(), exited]);
  }
}

/** The module has one process for all its users. To stop a shared one would break the builds of other apps, and the host's. */
function loadOwnCopy(): Api {
  const require = createRequire(import.meta.url);
  const path = require.resolve("esbuild");
  const shared = require.cache[path];
  delete require.cache[path];
  try {
    return require(path);
  } finally {
    if (shared) require.cache[path] = shared;
    else delete require.cache[path];
  }
}

function withinLimit<T>(work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`compiling took longer than ${TIME_LIMIT} ms`)), TIME_LIMIT);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
