import { isDeepStrictEqual } from "node:util";
import type { Context, ServiceClient } from "../../../protocol/plugin/context.js";
import { type Correction, correctionsRevision } from "../../../protocol/plugin/corrections.js";
import type { Store } from "../../../protocol/plugin/store.js";
import type { RouterConfig } from "../config.js";
import { type Labelled, readLabelled } from "../examples.js";
import { labelsOf, learn, type TrainedClassifier } from "../learn.js";
import { type Profile, ROUTERS, readCorrections } from "./records.js";

/** Milliseconds between looks at the store, and after a failure. */
const [POLL, RETRY] = [1000, 15_000];

/** Keeps a router's classifier up with the corrections in the store. The old one answers until the new one is ready. */
export class Trainer {
  learnt: TrainedClassifier | undefined;
  private readonly store: ServiceClient<Store>;
  private corrections: Correction[] = [];
  private revision: number | undefined;
  private updating: Promise<void> = Promise.resolve();
  private isFailing = false;

  private constructor(
    private readonly given: Labelled,
    private readonly ctx: Context<RouterConfig>,
  ) {
    this.store = ctx.service<Store>("store");
  }

  static async start(ctx: Context<RouterConfig>): Promise<Trainer> {
    const trainer = new Trainer(await readLabelled(ctx), ctx);
    await trainer.poll();
    trainer.learnt ??= await learn(trainer.given, trainer.corrections, ctx);
    ctx.on("data.forgotten", () => trainer.update());
    trainer.schedule();
    return trainer;
  }

  /** The timer does not keep a finished program alive. */
  private schedule(): void {
    const next = () => this.ctx.signal.aborted || this.poll().then(() => this.schedule());
    setTimeout(next, this.isFailing ? RETRY : POLL).unref();
  }

  private async poll(): Promise<void> {
    try {
      await this.update();
      this.isFailing = false;
    } catch (error) {
      if (this.isFailing || this.ctx.signal.aborted) return;
      this.isFailing = true;
      this.ctx.log.warn(`cannot learn from corrections, and will keep trying: ${(error as Error).message}`);
    }
  }

  /** Updates run one at a time, so that an older model never replaces a newer one. */
  private update(): Promise<void> {
    const run = () => this.catchUp();
    this.updating = this.updating.then(run, run);
    return this.updating;
  }

  private async catchUp(): Promise<void> {
    const { store, ctx } = this;
    const revision = await correctionsRevision(store);
    if (revision === this.revision) return;
    const labels = labelsOf(this.given, ctx.config);
    if (this.revision === undefined) await this.publish({ field: ctx.config.field, labels: [...labels.keys()] });
    const corrections = revision === 0 ? [] : await readCorrections(store, ctx.name);
    if (!isDeepStrictEqual(corrections, this.corrections)) {
      const stale = corrections.filter(({ label }) => !labels.has(label));
      if (stale[0])
        ctx.log.warn(`left out ${stale.length} corrections whose label is gone, such as "${stale[0].label}"`);
      this.learnt = await learn(this.given, corrections, ctx);
      this.corrections = corrections;
    }
    this.revision = revision;
  }

  private async publish(profile: Profile): Promise<void> {
    const stored = await this.store.get(ROUTERS, this.ctx.name);
    if (!isDeepStrictEqual(stored?.value, profile)) await this.store.put(ROUTERS, this.ctx.name, profile);
  }
}
