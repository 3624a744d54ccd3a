import { noSuchPlugin, pluginOf } from "../../config/names.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import type { SpawnOptions } from "../../protocol/plugin/program.js";

/** Collects what a plugin's config schema says of the rest of the file. Its methods work when taken off it. */
export class Scope implements ConfigScope {
  /** The plugins that it calls. */
  readonly references = new Set<string>();
  /** The references of the form `plugin.tool`, each with its plugin. */
  readonly toolReferences = new Map<string, string>();
  readonly dataFiles = new Set<string>();
  /** Whether it reads one of them at each call. */
  hasLiveFiles = false;
  /** The program that it starts, and the files that the command line runs. */
  program: { options: SpawnOptions; scripts: string[] } | undefined;
  mayPause = false;

  constructor(
    readonly dir: string,
    private readonly names: Set<string>,
  ) {}

  readonly reference = (name: string): string | undefined => {
    const plugin = pluginOf(name, this.names);
    if (plugin === undefined) return noSuchPlugin(name, this.names);
    this.references.add(plugin);
    if (plugin !== name) this.toolReferences.set(name, plugin);
    return undefined;
  };

  readonly mention = (name: string): string | undefined =>
    this.names.has(name) ? undefined : noSuchPlugin(name, this.names);

  readonly requireRecording = (): void => {
    this.mayPause = true;
  };

  readonly dependOn = (file: string, { isLive = false } = {}): void => {
    this.dataFiles.add(file);
    this.hasLiveFiles ||= isLive;
  };

  readonly dependOnProgram = (options: SpawnOptions, scripts: string[]): void => {
    this.program = { options, scripts };
  };
}
