import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { isOffline, revision, Unreachable } from "../api/client.js";

export type Action = { isBusy: boolean; error?: Error; perform(task: () => Promise<unknown>): Promise<void> };

/** Does one task at a time, and keeps the reason if it fails. */
export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; error?: Error }>({ isBusy: false });
  // Two clicks can arrive before the button is drawn as busy.
  const isRunning = useRef(false);
  const isStale = state.error instanceof Unreachable && !isOffline.value;
  useEffect(() => void (isStale && setState({ isBusy: false })), [isStale]);

  const perform = async (task: () => Promise<unknown>) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    const error: Error | undefined = await task().then(
      () => undefined,
      (thrown) => thrown,
    );
    if (error instanceof Unreachable) isOffline.value = true;
    isRunning.current = false;
    setState({ isBusy: false, error });
    revision.value++;
  };
  return { ...state, perform };
}

/** Milliseconds for which new controls take no click: one that soon was aimed at what stood there before. */
const READING_TIME = 600;

/** Whether `value` has been on screen for long enough to have been read. */
export function useIsRead(value: string): boolean {
  const [read, setRead] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(setRead, READING_TIME, value);
    return () => clearTimeout(timer);
  }, [value]);
  return read === value;
}

type ButtonProps = { onPress(): unknown; isOff?: boolean; kind?: string; children: ComponentChildren };

/**
 * Ignores the second click of a double click, which was aimed at whatever stood here before. It stays focusable while
 * it is off, so that the keyboard keeps its place.
 */
export function Button({ onPress, isOff, kind, children }: ButtonProps) {
  return (
    <button type="button" class={kind} aria-disabled={isOff} onClick={({ detail }) => isOff || detail > 1 || onPress()}>
      {children}
    </button>
  );
}

export function Field({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is the child
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

export function Problem({ children }: { children?: string }) {
  return (
    <p class="error" role="alert">
      {children}
    </p>
  );
}

export function onSubmit(handle: (form: HTMLFormElement) => unknown): (event: Event) => void {
  return (event) => {
    event.preventDefault();
    handle(event.currentTarget as HTMLFormElement);
  };
}
