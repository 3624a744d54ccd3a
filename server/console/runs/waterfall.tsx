import type { Run } from "../api/types.js";
import { duration, number, workTime } from "../ui/format.js";
import { Badge, toneOf } from "../ui/parts.js";
import { type Row, stateOf, timeline } from "./timeline.js";

type Props = { run: Run; rows: Row[]; selected?: string; select(key: string): void };

/** One stop for Tab, however many calls it has: the arrow keys move within it. */
export function Waterfall({ run, rows, selected, select }: Props) {
  const spanOf = timeline(rows, run);
  return (
    <section class="card waterfall" aria-label="Calls" data-arrows>
      {rows.map(({ key, depth, node }) => {
        const { plugin, label, usage } = node;
        const [state, [start, end]] = [stateOf(node, run), spanOf(node)];
        const used = usage ? usage.inputTokens + usage.outputTokens : 0;
        return (
          <button
            key={key}
            type="button"
            aria-pressed={key === selected}
            tabIndex={key === selected ? 0 : -1}
            onClick={() => select(key)}
            onFocus={() => select(key)}
          >
            <span style={{ paddingLeft: `${depth * 14}px` }}>
              {plugin} {label !== plugin && <small>{label}</small>} {state !== "done" && <Badge state={state} />}
            </span>
            <span class="track">
              <span
                class="bar"
                data-tone={state === "done" ? "busy" : toneOf(state)}
                style={{ left: `${start * 100}%`, width: `${(end - start) * 100}%` }}
              />
            </span>
            <small class="tokens">{used > 0 && `${number(used)} tok`}</small>
            <small>{depth === 0 ? workTime(run) : node.duration !== undefined && duration(node.duration)}</small>
          </button>
        );
      })}
    </section>
  );
}
