import { basename, dirname, resolve } from "node:path";
import type { FSWatcher } from "chokidar";
import type { Conclave } from "../index.js";
import type { CommonOptions } from "./shared.js";

const CODE = /\.[cm]?[jt]s$|manifest\.json$/;
const NOT_OURS = /[\\/](\.|node_modules\b)/;
/** Milliseconds to wait for more changes, since an editor's save is often several writes. */
const DEBOUNCE = 100;

/** For long-running commands: reloads on SIGHUP and, with `watch`, when the config or a plugin's file changes. */
export async function reloadOnChange(
  app: Conclave,
  { config, watch }: CommonOptions,
  stop: AbortSignal,
): Promise<void> {
  const chokidar = watch ? await import("chokidar") : undefined;
  const watcher = chokidar?.watch(app.files, { ignoreInitial: true, depth: 1 });
  let wide: FSWatcher | undefined;
  let refusal = "";
  let timer: NodeJS.Timeout | undefined;

  const reload = async (isGuess = false) => {
    try {
      app.log.info(await app.reload(), "reloaded");
      void wide?.close();
      wide = undefined;
      if (!stop.aborted) watcher?.add(app.files);
    } catch (error) {
      const { message } = error as Error;
      if (!isGuess || message !== refusal)
        app.log.error(`the reload was refused, and the old version keeps serving:\n${message}`);
      refusal = message;
      if (!stop.aborted) wide ??= watchProject();
    }
  };
  const soon = (isGuess: boolean) => {
    clearTimeout(timer);
    timer = setTimeout(reload, DEBOUNCE, isGuess);
  };
  // The fix for a refused reload may be in a file that the running config does not use.
  const watchProject = () => {
    const dir = dirname(resolve(config));
    return chokidar
      ?.watch(dir, { ignoreInitial: true, depth: 4, ignored: (path) => NOT_OURS.test(path.slice(dir.length)) })
      .on(
        "all",
        (event, path) => (CODE.test(path) || (event === "add" && refusal.includes(basename(path)))) && soon(true),
      )
      .on("ready", () => soon(true))
      .on("error", (err) => app.log.warn({ err }, "could not watch the project"));
  };

  watcher?.on("all", (_, path) => (basename(path) === "manifest.json" || app.files.includes(path)) && soon(false));
  if (watcher) await new Promise<void>((ready) => watcher.once("ready", ready));
  process.on("SIGHUP", () => reload());
  stop.addEventListener("abort", () => {
    clearTimeout(timer);
    void watcher?.close();
    void wide?.close();
  });
}
