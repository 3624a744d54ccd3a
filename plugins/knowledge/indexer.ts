import { basename } from "node:path";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import { requestVectors } from "../embeddings/request.js";
import { dot } from "../search/vector-index.js";
import { unit } from "../stores/entry.js";
import { FileCache, type Indexed } from "./cache.js";
import { type Columns, type Document, parseInPool, titled } from "./documents.js";
import { type Listing, listFolder, type StampedFile, stamped } from "./folder.js";
import { Library } from "./library.js";

export type Sources = { dir?: string; file?: string; columns: Columns; model?: string };

/** Files that are read, embedded and cached together. An interrupted start keeps the groups that it finished. */
const GROUP = 64;
const EMBED_BATCH = 64;
/** Two models that give this text the same vector are taken to be the same, whatever the config calls them. */
const SIGNATURE_TEXT = "Which model is this?";
const SAME_MODEL = 0.999;

/** Keeps a library in step with the files, doing again only the work for those that have changed. */
export class Indexer {
  library = new Library();
  readonly #cache: FileCache;
  readonly #warned = new Set<string>();
  #files = new Map<string, Indexed>();
  #signature: Float32Array | undefined;
  #updating: Promise<void> | undefined;

  constructor(private readonly ctx: Context<Sources>) {
    this.#cache = new FileCache(ctx, ctx.config.dir ?? ctx.config.file ?? "");
  }

  /** Searches use the old library until the new one is whole. */
  update(): Promise<void> {
    this.#updating ??= this.#update().finally(() => {
      this.#updating = undefined;
    });
    return this.#updating;
  }

  async #update(): Promise<void> {
    const { files, problems } = await this.#list();
    for (const problem of problems) this.#warn(problem);
    const changed = files.filter(({ source, stamp }) => this.#files.get(source)?.stamp !== stamp);
    if (changed.length === 0 && files.length === this.#files.size) return;

    if (this.ctx.config.model) this.#signature ??= (await this.#embed([SIGNATURE_TEXT]))[0];
    const indexed = new Map(this.#files);
    for (let start = 0; start < changed.length; start += GROUP) {
      for (const [source, file] of await this.#index(changed.slice(start, start + GROUP))) indexed.set(source, file);
    }
    const current = new Map(files.map(({ source }) => [source, indexed.get(source) as Indexed]));
    for (const [source, { problems }] of current) {
      if (problems.length)
        this.#warn(`${source}: ${problems[0]}${problems[1] ? `, and ${problems.length - 1} more rows` : ""}`);
    }
    this.library = await Library.of([...current.values()].flatMap(({ documents }) => documents));
    this.#files = current;
    await this.#cache.keepOnly([...current.keys()]);
  }

  async #list(): Promise<Listing> {
    const { dir, file = "", columns } = this.ctx.config;
    if (dir) return listFolder(dir);
    return { files: [await stamped({ path: file, source: basename(file), columns })], problems: [] };
  }

  async #index(files: StampedFile[]): Promise<Map<string, Indexed>> {
    const cached = await Promise.all(files.map(({ source }) => this.#cache.read(source)));
    const usable = cached.map((kept) => (kept && this.#isSameModel(kept) ? kept : undefined));
    const indexed = new Map(files.map(({ source }, i) => [source, usable[i] as Indexed]));
    const stale = files.filter(({ stamp }, i) => usable[i]?.stamp !== stamp);
    if (stale.length === 0) return indexed;

    const fresh = new Map<string, Indexed>();
    for (const [i, parsed] of (await parseInPool(stale, this.ctx.signal)).entries()) {
      const { source, stamp, columns } = stale[i] as StampedFile;
      if (!("error" in parsed)) fresh.set(source, { ...parsed, stamp, signature: this.#signature });
      else if (columns) throw new ConclaveError("INVALID_CONFIG", parsed.error);
      else indexed.set(source, { stamp, documents: [], problems: [parsed.error] });
    }
    const documentsOf = (all: (Indexed | undefined)[]): Document[] => all.flatMap((file) => file?.documents ?? []);
    if (this.ctx.config.model) await this.#addVectors(documentsOf([...fresh.values()]), documentsOf(usable));
    await Promise.all([...fresh].map(([source, file]) => this.#cache.write(source, file)));
    this.ctx.log.debug({ files: [...fresh.keys()] }, "indexed");
    return new Map([...indexed, ...fresh]);
  }

  /** A passage whose text is in `earlier` keeps its vector, so an edit to a long file embeds only what it changed. */
  async #addVectors(documents: Document[], earlier: Document[]): Promise<void> {
    const inputs = (all: Document[]) =>
      all.flatMap(({ title, passages }) => passages.map((passage) => ({ passage, text: titled(title, passage.text) })));
    const vectors = new Map(inputs(earlier).map(({ text, passage }) => [text, passage.vector]));
    const wanted = inputs(documents);
    const missing = [...new Set(wanted.map(({ text }) => text))].filter((text) => !vectors.has(text));
    for (let start = 0; start < missing.length; start += EMBED_BATCH) {
      const texts = missing.slice(start, start + EMBED_BATCH);
      for (const [i, vector] of (await this.#embed(texts)).entries()) vectors.set(texts[i] as string, vector);
    }
    for (const { passage, text } of wanted) passage.vector = vectors.get(text);
  }

  async #embed(texts: string[]): Promise<Float32Array[]> {
    const vectors = await requestVectors(this.ctx.config.model as string, texts, this.ctx);
    return vectors.map((vector) => Float32Array.from(unit(vector) ?? vector));
  }

  #isSameModel({ signature }: Indexed): boolean {
    const current = this.#signature;
    if (!current || !signature) return current === signature;
    return current.length === signature.length && dot(current, signature) >= SAME_MODEL * dot(current, current);
  }

  #warn(problem: string): void {
    if (!this.#warned.has(problem)) this.ctx.log.warn(`skipping ${problem}`);
    this.#warned.add(problem);
  }
}
