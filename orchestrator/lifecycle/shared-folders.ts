import { dirname, resolve } from "node:path";
import type { Entry, Plan } from "../../config/plan.js";
import { isJsonObject } from "../../protocol/json.js";
import { languageOf } from "../../workers/code/names.js";

/**
 * The folders that plugins other than this one are given, or have code in. It reads only the plan, so that processes
 * which host different groups agree.
 */
export function sharedFolders({ entries, source }: Plan, name: string): Set<string> {
  const paths = [...entries.values()].filter((entry) => entry.name !== name).flatMap(pathsOf);
  return new Set(paths.map((path) => resolve(source.dir, languageOf(path) ? dirname(path) : path)));
}

function pathsOf({ code, lib, permissions, config }: Entry): string[] {
  const settings: unknown[] = isJsonObject(config) ? Object.values(config).flat() : [];
  return [
    ...("file" in code ? [code.file, ...(lib ?? [])] : []),
    ...(permissions ? [...permissions.read, ...permissions.write] : []),
    ...settings.filter((value) => typeof value === "string"),
  ];
}
