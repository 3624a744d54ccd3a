import type { TraceNode } from "#orchestrator/runs/trace.js";
import { h } from "./dom.js";
import { duration } from "./parts.js";

/** `key` is the call's place in the tree; the first call's is empty. */
export type Row = { key: string; depth: number; node: TraceNode };

export function flatten(node: TraceNode, key = "", depth = 0): Row[] {
  return [{ key, depth, node }, ...node.children.flatMap((child, i) => flatten(child, `${key}/${i}`, depth + 1))];
}

export function waterfall(rows: Row[], select: (key: string) => void): HTMLElement[] {
  const from = rows[0]?.node.startedAt ?? 0;
  const to = rows.reduce((last, { node }) => Math.max(last, node.startedAt + (node.duration ?? 0)), from + 0.1);
  const share = (ms: number) => `${(Math.max(0, ms) / (to - from)) * 100}%`;

  return rows.map(({ key, depth, node: { plugin, label, startedAt, duration: took, error, usage } }) => {
    const state = error ? (error.code === "PAUSED" ? "paused" : "failed") : took === undefined ? "unfinished" : "";
    const used = usage ? usage.inputTokens + usage.outputTokens : 0;
    const place = `left: ${share(startedAt - from)}; width: ${share(took ?? to - startedAt)}`;
    return h(
      "button",
      { "data-key": key, "data-state": state, onclick: () => select(key), onfocus: () => select(key) },
      h(
        "span.clip",
        { style: `padding-left: ${depth * 14}px` },
        plugin,
        label !== plugin && label && h("small", {}, ` ${label}`),
        error && h("small.code", {}, ` ${error.code}`),
      ),
      h("span.track", {}, h("span.bar", { style: place })),
      h("small", {}, used > 0 && `${used.toLocaleString("en")} tok`),
      h("small", {}, took === undefined ? "unfinished" : duration(took)),
    );
  });
}
