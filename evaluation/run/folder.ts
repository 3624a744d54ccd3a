import { createHash, randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm, stat, truncate, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { SOURCES, type Source } from "../../orchestrator/runs/evaluations.js";
import { cellText } from "../../plugins/scorers/cells.js";
import { ConclaveError } from "../../protocol/errors.js";
import { makePrivateFolder } from "../../protocol/util/home.js";
import type { Attempt, Case, EvaluatedRow, EvaluateOptions } from "../types.js";
import { asLines, linesOf, parseRow, writing } from "./lines.js";

/** Older evaluations than the latest few are deleted, once they have been left alone for a day. */
const [KEPT, IDLE] = [10, 86_400_000];
const SPOOL_BUFFER = 2 ** 16;

/** `fit` has the rows that weights are learnt on, and `rows` those that are scored. */
export type Stage = "fit" | "rows";

/** The files of one evaluation: for each stage a copy of its cases and its finished rows, and the journal of its runs. */
export class Folder {
  private readonly hash = createHash("sha256");

  private constructor(
    public path: string,
    private readonly options: Pick<EvaluateOptions, "dir" | "resume">,
    private isKept = false,
  ) {}

  static async create(options: Pick<EvaluateOptions, "dir" | "resume">): Promise<Folder> {
    const { dir } = options;
    if (dir === undefined) return new Folder(await mkdtemp(join(tmpdir(), "conclave-eval-")), options);
    makePrivateFolder(dir);
    const path = join(dir, `new-${randomUUID()}`);
    await mkdir(path);
    return new Folder(path, options);
  }

  get id(): string {
    return basename(this.path);
  }

  get journal(): string {
    return join(this.path, "runs.db");
  }

  results(stage: Stage): string {
    return join(this.path, `${stage}.jsonl`);
  }

  /** Copies the cases, so that a fault in them shows before any call is paid for, and a pipe can be read again. */
  spool(stage: Stage, cases: AsyncIterable<Case | Attempt[]>): Promise<number> {
    return writing(this.spoolOf(stage), "w", async (write) => {
      let [count, text, sources] = [0, "", ""];
      const flush = () => {
        if (sources) appendFileSync(join(this.path, SOURCES), sources);
        write(text);
        this.hash.update(text);
        [text, sources] = ["", ""];
      };
      for await (const each of cases) {
        count++;
        text += asLines([each]);
        sources += asLines(sourcesOf(each));
        if (text.length > SPOOL_BUFFER) flush();
      }
      flush();
      await writeFile(this.results(stage), "");
      return count;
    });
  }

  async *cases<T>(stage: Stage): AsyncGenerator<T> {
    for await (const line of linesOf(this.spoolOf(stage))) yield JSON.parse(line) as T;
  }

  /** Names the folder after its cases and settings. To resume, it gives way to the latest one of that name. */
  async settle(settings: string): Promise<void> {
    const { dir, resume } = this.options;
    if (dir === undefined) return;
    const key = this.hash.update(settings).digest("hex").slice(0, 12);
    const others = await newestFirst(dir);
    const earlier = others.find(({ path }) => basename(path).startsWith(key));
    if (resume && !earlier) {
      throw new ConclaveError(
        "NOT_FOUND",
        "there is nothing to resume: no earlier evaluation had these rows and options",
      );
    }
    const path = resume && earlier ? earlier.path : join(dir, `${key}-${randomUUID().slice(0, 8)}`);
    await (resume ? remove(this.path) : rename(this.path, path));
    [this.path, this.isKept] = [path, true];
    const stale = others.slice(KEPT).filter((other) => other.path !== path && Date.now() - other.usedAt > IDLE);
    await Promise.all(stale.map((other) => remove(other.path)));
  }

  /** The cases that are finished, each of `size` rows. What a killed process left of another is cut off. */
  async *finished(stage: Stage, size: number): AsyncGenerator<EvaluatedRow[]> {
    const file = this.results(stage);
    const written = (await stat(file)).size;
    let [whole, read, group]: [number, number, EvaluatedRow[]] = [0, 0, []];
    for await (const line of linesOf(file)) {
      read += Buffer.byteLength(line) + 1;
      const row = parseRow(line);
      if (!row || read > written) break;
      if (group.push(row) < size) continue;
      yield group;
      [whole, group] = [read, []];
    }
    await truncate(file, whole);
  }

  async close(): Promise<void> {
    if (!this.isKept) await remove(this.path);
  }

  private spoolOf(stage: Stage): string {
    return join(this.path, `${stage}.cases`);
  }
}

/** Whose a row is, if it says so. `conclave cases` writes a user's conversation as `<user>/<conversation>`. */
function sourcesOf(each: Case | Attempt[]): Source[] {
  const { values = {} } = (Array.isArray(each) ? each[0] : each) ?? {};
  const [run, user, named] = [values.run, values.user, values.conversation].map(
    (cell) => cellText(cell ?? null) || undefined,
  );
  const conversation = user && named?.startsWith(`${user}/`) ? named.slice(user.length + 1) : named;
  return (run ?? user ?? conversation) ? [{ run, user, conversation }] : [];
}

const remove = (path: string) => rm(path, { recursive: true, force: true });

/** Only folders that an evaluation made, since the user may keep other things beside them. */
async function newestFirst(dir: string): Promise<{ path: string; usedAt: number }[]> {
  const names = (await readdir(dir)).filter((name) => /^([0-9a-f]{12}-[0-9a-f]{8}|new-[0-9a-f-]{36})$/.test(name));
  const folders = names.map(async (name) => {
    const path = join(dir, name);
    return { path, usedAt: (await stat(join(path, "rows.jsonl")).catch(() => undefined))?.mtimeMs ?? Date.now() };
  });
  return (await Promise.all(folders)).sort((a, b) => b.usedAt - a.usedAt);
}
