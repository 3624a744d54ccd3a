import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { type FilePart, isMultipart } from "#protocol/plugin/parts.js";
import { asText, count } from "./format.js";

/** Characters shown before the reader asks for the rest: a payload may be megabytes. */
const EXCERPT = 20_000;

const TONES = {
  good: ["done", "active", "approved", "answered"],
  bad: ["failed", "failing", "rejected", "interrupted"],
  warn: ["paused", "waiting", "draining", "expired", "unanswered"],
  busy: ["running", "queued"],
};

export const toneOf = (state: string) => Object.entries(TONES).find(([, states]) => states.includes(state))?.[0];

export function Badge({ state }: { state: string }) {
  return (
    <span class="badge" data-tone={toneOf(state)}>
      {state}
    </span>
  );
}

export function Payload({ value }: { value: unknown }) {
  if (!isMultipart(value)) return <Excerpt value={value} />;
  return (
    <div class="stack">
      {value.parts.map((part, at) =>
        part.type === "text" ? <Excerpt key={at} value={part.text} /> : <Attachment key={at} {...part} />,
      )}
    </div>
  );
}

/** A customer chose the file, so it is only ever drawn as an image or saved, and its `url` is never fetched. */
function Attachment({ type, mediaType, name = type, data, url }: FilePart) {
  if (data === undefined) return <Excerpt value={`${name}: ${url}`} />;
  return (
    <a class="attachment" download={name} href={`data:application/octet-stream;base64,${data}`}>
      {type === "image" && <img src={`data:${mediaType};base64,${data}`} alt="" />}
      {name} ({mediaType})
    </a>
  );
}

function Excerpt({ value }: { value: unknown }) {
  const [isWhole, setWhole] = useState(false);
  const text = asText(value, 2);
  return (
    <pre class={typeof value === "string" ? "prose" : "code"}>
      {isWhole ? text : text.slice(0, EXCERPT)}
      {!isWhole && text.length > EXCERPT && (
        <button type="button" onClick={() => setWhole(true)}>
          Show all {count(text.length, "character")}
        </button>
      )}
    </pre>
  );
}

/** Terms and their values, without those that have none. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  const given = Object.entries(of).filter(([, value]) => value);
  return (
    <dl>
      {given.map(([term, value]) => (
        <div key={term}>
          <dt>{term}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Table({ head, rows }: { head: string[]; rows: ComponentChildren[][] }) {
  return (
    <table>
      <thead>
        <tr>
          {head.map((title) => (
            <th key={title}>{title}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((cells, row) => (
          <tr key={row}>
            {cells.map((cell, column) => (
              <td key={head[column]}>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Meter({ share, label, isLead }: { share: number; label: string; isLead: boolean }) {
  return (
    <span class="meter">
      <span class="track">
        <span class="bar" data-tone={isLead ? "busy" : undefined} style={{ width: `${share * 100}%` }} />
      </span>
      {label}
    </span>
  );
}
