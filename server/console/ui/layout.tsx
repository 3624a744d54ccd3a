import type { ComponentChildren } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { address, link } from "../address.js";
import type { Resource } from "../api/use-resource.js";
import { Problem } from "./forms.js";

type Children = { children?: ComponentChildren };
type PageProps = Children & { title: string; about?: string; aside?: ComponentChildren; fills?: boolean };

/** A screen. `about` tells its tab from others, and with `fills` its panes scroll in place of the page. */
export function Page({ title, about, aside, fills, children }: PageProps) {
  useLayoutEffect(() => {
    document.title = [about?.slice(0, 60), title, "Conclave"].filter(Boolean).join(" · ");
  }, [title, about]);
  useLayoutEffect(() => {
    document.querySelector("main")?.scrollTo(0, 0);
    (document.querySelector<HTMLElement>("[data-autofocus]") ?? document.querySelector("main"))?.focus();
  }, []);
  return (
    <div class={fills ? "page fills" : "page"}>
      <div class="row spread">
        <h1>{title}</h1>
        {aside}
      </div>
      {children}
    </div>
  );
}

export function Loaded<T>({ resource, children }: { resource: Resource<T>; children(data: T): ComponentChildren }) {
  const { data, error } = resource;
  return (
    <>
      {error && <Problem>{error.message}</Problem>}
      {data ? children(data) : !error && <p class="loading">Loading…</p>}
    </>
  );
}

export function Empty({ children }: Children) {
  return <p class="empty">{children}</p>;
}

export function Section({ title, children }: Children & { title: string }) {
  return (
    <section class="section" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

/** A list beside the item that is open. A narrow screen shows one of them at a time. */
export function Split({ list, back, children }: Children & { list: ComponentChildren; back: string }) {
  return (
    <div class="split" data-open={children ? "item" : "list"}>
      <div class="pane list-pane">{list}</div>
      <div class="pane item-pane">
        <a class="back" href={back}>
          ← Back to the list
        </a>
        {children || <Empty>Choose one from the list.</Empty>}
      </div>
    </div>
  );
}

type ItemProps = {
  href: string;
  title: string;
  text: string;
  time: string;
  note?: ComponentChildren;
  isOpen?: boolean;
};

export function Item({ href, title, text, time, note, isOpen }: ItemProps) {
  return (
    <a class="item" href={href} aria-current={isOpen ? "true" : undefined}>
      <strong class="clip">{title}</strong>
      <small>{time}</small>
      <span class="clip muted">{text}</span>
      <span>{note}</span>
    </a>
  );
}

/** The rows of one page, and links to others. The page is in the address, so Back returns to the one before. */
export function List({
  empty,
  next,
  children,
}: {
  empty: string;
  next?: string | number;
  children: ComponentChildren[];
}) {
  const { screen, query } = address.value;
  return (
    <div class="list" data-arrows>
      {children.length > 0 ? children : <Empty>{empty}</Empty>}
      <div class="pager">
        {query.after && <a href={link(screen, { ...query, after: undefined })}>First page</a>}
        {next !== undefined && <a href={link(screen, { ...query, after: String(next) })}>Next page</a>}
      </div>
    </div>
  );
}
