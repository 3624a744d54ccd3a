import { signal } from "@preact/signals";

export type Query = Record<string, string | undefined>;

function read(): { screen: string; query: Query } {
  const [, screen, query] = /^#?\/?([^?]*)\??(.*)/s.exec(location.hash) ?? [];
  return { screen: screen || "inbox", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** What is on screen. It is all kept after the `#`, so that any view can be reloaded or sent to a colleague. */
export const address = signal(read());

addEventListener("hashchange", () => {
  address.value = read();
});

/** Adds a query to a path, leaving out the empty values. */
export function withQuery(path: string, query: Record<string, string | number | undefined> = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (screen: string, query?: Query): string => withQuery(`#/${screen}`, query);

export const runLink = (item: string): string => link("runs", { item });

export function go(screen: string, query?: Query): void {
  location.hash = link(screen, query);
}
