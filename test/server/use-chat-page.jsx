// A page as the AI SDK's documentation has it, with no settings of ours.
import { useChat } from "@ai-sdk/react";
import { createRoot } from "react-dom/client";

function Chat() {
  const { messages, sendMessage, regenerate, status, error } = useChat();
  const submit = (event) => {
    event.preventDefault();
    const { text, files } = event.target.elements;
    sendMessage({ text: text.value, files: files.files });
  };
  const shown = messages.map(({ parts }) => parts.map((part) => part.text ?? part.type).join(" "));
  return (
    <form onSubmit={submit}>
      <input name="text" />
      <input name="files" type="file" />
      <button type="submit">Send</button>
      <button type="button" onClick={() => regenerate()}>
        Again
      </button>
      <output>{JSON.stringify({ status, shown, error: error?.message })}</output>
    </form>
  );
}

createRoot(document.querySelector("main")).render(<Chat />);
