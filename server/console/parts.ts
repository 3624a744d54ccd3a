import type { Usage } from "#protocol/plugin/context.js";
import { type Child, h } from "./dom.js";

/** Characters shown before the reader asks for the rest: a payload may be megabytes. */
const EXCERPT = 20_000;

export function asText(value: unknown, indent?: number): string {
  return typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");
}

export function payload(value: unknown): HTMLElement {
  const text = asText(value, 2);
  const box = h(typeof value === "string" ? "pre.prose" : "pre", { tabindex: 0 }, text.slice(0, EXCERPT));
  const onclick = () => box.replaceChildren(text);
  if (text.length > EXCERPT) box.append(h("button", { onclick }, `Show all ${count(text.length, "character")}`));
  return box;
}

export function section(title: string, ...content: Child[]): HTMLElement {
  return h("section", { "aria-label": title }, h("h3", {}, title), content);
}

/** The colour follows from the state's name. */
export function badge(state: string): HTMLElement {
  return h("span.badge", { "data-state": state }, state);
}

export function facts(pairs: Record<string, Child>): HTMLElement {
  const rows = Object.entries(pairs).map(([term, value]) => value && [h("dt", {}, term), h("dd", {}, value)]);
  return h("dl", {}, rows);
}

export function table(head: string[], rows: Child[][]): HTMLElement {
  const row = (tag: string, cells: Child[]) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  return h("table", {}, h("thead", {}, row("th", head)), h("tbody", {}, ...rows.map((cells) => row("td", cells))));
}

export function joined(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  if (ms >= 120_000) return `${Math.round(ms / 60_000)} min`;
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

export function tokens(usage: Usage | undefined): string | undefined {
  if (!usage || usage.inputTokens + usage.outputTokens === 0) return undefined;
  const cost = usage.cost !== undefined && `cost ${Number(usage.cost.toPrecision(3))}`;
  return joined(`${usage.inputTokens} tokens in, ${usage.outputTokens} out`, cost);
}

export function moment(time: number): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/** Buttons that are off while one is at work, and say why if it fails. */
export function actions(fields: HTMLElement[], tasks: Record<string, () => Promise<void>>): HTMLElement {
  const error = h("p.error", { role: "alert" });
  const group = h("fieldset.row", {}, fields) as HTMLFieldSetElement;
  for (const [label, task] of Object.entries(tasks)) {
    const onclick = async () => {
      // A disabled button would drop the focus to the top of the page.
      document.querySelector("main")?.focus({ preventScroll: true });
      group.disabled = true;
      error.textContent = await task().then(
        () => "",
        ({ message }: Error) => message,
      );
      group.disabled = false;
    };
    group.append(h(label === "Approve" ? "button.primary" : "button", { onclick, "data-key": label }, label));
  }
  return h("div", {}, group, error);
}
