import { go, link, type Query, runLink, withQuery } from "../address.js";
import type { RunSummary } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { joined, moment, workTime } from "../ui/format.js";
import { Field, onSubmit } from "../ui/forms.js";
import { List, Loaded, Page } from "../ui/layout.js";
import { Badge } from "../ui/parts.js";
import { STATUSES } from "./states.js";

const FILTERS = [
  { name: "answeredBy", label: "Desk" },
  { name: "decidedBy", label: "Routed by", hint: "classifier, fallback…" },
  { name: "label", label: "Label" },
  { name: "agent", label: "Entry agent" },
  { name: "user", label: "User" },
  { name: "conversation", label: "Conversation" },
  { name: "since", label: "From", type: "date" },
  { name: "until", label: "To", type: "date" },
];

export function RunList({ query }: { query: Query }) {
  const { words, status, after, since, until } = query;
  const filters = Object.fromEntries(FILTERS.map(({ name }) => [name, query[name]]));
  // The days are the reader's own, and the last is included.
  const range = { since: since && Date.parse(`${since}T00:00`), until: until && Date.parse(`${until}T24:00`) };
  const path = withQuery("runs", { ...filters, ...range, words, status, after });
  // A search may read many runs, so it is repeated less often.
  const resource = useResource<{ runs: RunSummary[]; next?: number }>(path, { every: words ? 10_000 : 1500 });
  return (
    <Page title="Runs" about={words ?? status}>
      <Filters query={query} />
      <Loaded resource={resource}>
        {({ runs, next }) => (
          <section class="card flush" aria-label="Results">
            <List empty="No recorded runs were found." next={next}>
              {runs.map((run) => (
                <Row key={run.id} {...run} />
              ))}
            </List>
          </section>
        )}
      </Loaded>
    </Page>
  );
}

function Filters({ query }: { query: Query }) {
  const apply = (form: HTMLFormElement | null) => {
    const fields = [...new FormData(form ?? undefined)].map(([name, value]) => [name, String(value).trim()]);
    go("runs", Object.fromEntries(fields));
  };
  // A field is made anew when the address changes its value, as on Back.
  const bound = (name: string) => ({ name, defaultValue: query[name] });
  return (
    <form class="stack" aria-label="Filters" onSubmit={onSubmit(apply)}>
      <div class="row">
        <input
          key={query.words}
          {...bound("words")}
          class="grow"
          type="search"
          aria-label="Search"
          placeholder="Words to find"
          maxLength={200}
          data-shortcut
        />
        <select
          name="status"
          aria-label="Status"
          value={query.status ?? ""}
          onChange={({ currentTarget }) => apply(currentTarget.form)}
        >
          <option value="">Any status</option>
          {STATUSES.map((status) => (
            <option key={status}>{status}</option>
          ))}
        </select>
        <button type="submit">Search</button>
        {Object.keys(query).length > 0 && <a href={link("runs")}>Clear</a>}
      </div>
      <details open={FILTERS.some(({ name }) => query[name]) || undefined}>
        <summary>More filters</summary>
        <div class="filters">
          {FILTERS.map(({ name, label, hint, type }) => (
            <Field key={`${name} ${query[name]}`} label={label}>
              {type ? <input {...bound(name)} type="date" /> : <input {...bound(name)} placeholder={hint} />}
            </Field>
          ))}
        </div>
      </details>
    </form>
  );
}

function Row(run: RunSummary) {
  const { id, preview, status, route, agent, user, startedAt } = run;
  return (
    <a class="run-row" href={runLink(id)}>
      <span class="clip">{preview || "(empty)"}</span>
      <span>
        <Badge state={status} />
      </span>
      <small class="clip">{joined(route?.agent ?? agent, route?.by === "fallback" && "fallback", user)}</small>
      <small>{joined(workTime(run), moment(startedAt))}</small>
    </a>
  );
}
