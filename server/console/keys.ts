import { go } from "./address.js";

const STEPS: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };

/** Up and Down move through a list, and / goes to the screen's text box, or else to Try. */
export function onKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    const box = document.querySelector<HTMLElement>("[data-shortcut]");
    if (box) box.focus();
    else go("try");
  }
  const step = STEPS[event.key];
  const items = [...(target.closest("[data-arrows]")?.querySelectorAll<HTMLElement>("a, button") ?? [])];
  const next = step && items[items.indexOf(target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}
