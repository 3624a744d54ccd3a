import { type Signal, useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import type { Message } from "../api/types.js";
import { Button, Problem, useAction } from "../ui/forms.js";
import { Transcript } from "./transcript.js";

/** A transcript that scrolls. Its style keeps it at the latest message, unless the reader has scrolled up. */
export function Chat({ messages, user }: { messages: Message[]; user?: string }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <div class="chat" role="log" aria-label="Messages" tabIndex={0}>
      <Transcript messages={messages} user={user} />
    </div>
  );
}

type ComposerProps = {
  label: string;
  placeholder: string;
  send(text: string): Promise<unknown>;
  /** Holds the text, if it must outlast this view. */
  draft?: Signal<string>;
  isFocused?: boolean;
  children?: ComponentChildren;
};

/** Enter sends, and Shift+Enter starts a line. The text stays until the server has taken it. */
export function Composer({ label, placeholder, send, draft, isFocused, children }: ComposerProps) {
  const own = useSignal("");
  const typed = draft ?? own;
  const text = typed.value;
  const { perform, isBusy, error } = useAction();
  const isEmpty = text.trim() === "";
  const submit = () =>
    perform(async () => {
      await send(text);
      if (typed.value.startsWith(text)) typed.value = typed.value.slice(text.length);
    });
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!isEmpty) void submit();
  };
  return (
    <div class="composer">
      <Problem>{error?.message}</Problem>
      <textarea
        aria-label={label}
        placeholder={placeholder}
        rows={2}
        value={text}
        data-shortcut
        data-autofocus={isFocused}
        onInput={({ currentTarget }) => {
          typed.value = currentTarget.value;
        }}
        onKeyDown={onKeyDown}
      />
      <div class="row spread">
        <div class="row">{children}</div>
        <Button kind="primary" isOff={isBusy || isEmpty} onPress={submit}>
          Send
        </Button>
      </div>
    </div>
  );
}
