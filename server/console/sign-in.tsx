import { useState } from "preact/hooks";
import { setToken, token } from "./api/client.js";
import { Field, onSubmit } from "./ui/forms.js";
import { Page } from "./ui/layout.js";

export function SignIn({ problem }: { problem?: string }) {
  const [typed, setTyped] = useState("");
  return (
    <main class="sign-in" tabIndex={-1}>
      <img src="console/icon.svg" alt="" width="40" height="40" />
      <Page title="Sign in">
        <form class="card stack" onSubmit={onSubmit(() => setToken(typed.trim()))}>
          <p class="muted">Use your staff token, or the server's own. It is kept until this tab closes.</p>
          <Field label="Token">
            <input
              type="password"
              autocomplete="off"
              pattern="\s*[!-~]+\s*"
              required
              data-autofocus
              onInput={({ currentTarget }) => setTyped(currentTarget.value)}
            />
          </Field>
          <p class="error" role="alert">
            {problem ?? (token.value && "That token is wrong, or has expired.")}
          </p>
          <button type="submit" class="primary">
            Sign in
          </button>
        </form>
      </Page>
    </main>
  );
}
