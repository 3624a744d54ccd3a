export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>;

/** Makes an element from `tag.class.class`. Strings become text nodes: nothing in the console is parsed as markup. */
export function h(selector: string, attributes: Attributes = {}, ...children: Child[]): HTMLElement {
  const [tag = "", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    // The content security policy forbids the attribute, but not the property.
    else if (name === "style") element.style.cssText = String(value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  append(element, children);
  return element;
}

function append(parent: Element, child: Child): void {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child) parent.append(child);
}

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

const drawn = new WeakMap<Element, string>();

/** Redraws only if `data` has changed, and gives the focus back to the element with the same `data-key`. */
export function draw(element: Element, data: unknown, content: () => Child): void {
  const state = JSON.stringify([data]);
  if (drawn.get(element) === state) return;
  drawn.set(element, state);
  const focused = element.querySelector<HTMLElement>(":focus")?.dataset.key;
  const fresh = content();
  element.replaceChildren();
  append(element, fresh);
  if (focused !== undefined)
    element.querySelector<HTMLElement>(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** A screen. `refresh` fetches what it shows, and is called again for as long as it is open. */
export type View = { element: HTMLElement; refresh(item: string): Promise<void>; onText?(): void };

export function link(view: "team" | "runs", item: string): string {
  return `#/${view}?${new URLSearchParams({ item })}`;
}
