import type { ComponentType } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { address, link, type Query } from "./address.js";
import { isOffline, needsSignIn, setToken, token } from "./api/client.js";
import type { Me } from "./api/types.js";
import { useResource } from "./api/use-resource.js";
import { Conversations } from "./conversations/conversations.js";
import { Try } from "./conversations/try.js";
import { Inbox, useInboxCounts } from "./inbox/inbox.js";
import { Overview } from "./overview/overview.js";
import { RunList } from "./runs/list.js";
import { RunPage } from "./runs/run.js";
import { Schedules } from "./schedules.js";
import { SignIn } from "./sign-in.js";
import { Team } from "./team/team.js";
import { Empty, Page } from "./ui/layout.js";

type Screen = { label: string; View: ComponentType<{ query: Query; me: Me }>; isForOperator?: boolean };

const SCREENS = new Map<string, Screen>([
  ["inbox", { label: "Inbox", View: Inbox }],
  ["conversations", { label: "Conversations", View: Conversations }],
  ["runs", { label: "Runs", View: Runs }],
  ["overview", { label: "Overview", View: Overview }],
  ["team", { label: "Team", View: Team }],
  ["schedules", { label: "Schedules", View: Schedules, isForOperator: true }],
  ["try", { label: "Try", View: Try }],
]);

/** Asking who the caller is costs the server nothing, so a late answer means that it hangs. */
const HEARTBEAT = { every: 2000, isHeartbeat: true };

export function App() {
  return needsSignIn.value ? <SignIn /> : <Session key={token.value} />;
}

function Session() {
  const { data: me, error } = useResource<Me>("me", HEARTBEAT);
  const trouble = isOffline.value ? "The server is not answering. What you see may be out of date." : error?.message;
  if (me?.role === "customer") return <SignIn problem={`${me.user} is not a member of staff.`} />;
  const { screen, query } = address.value;
  return (
    <div class="shell">
      {me && <Sidebar me={me} />}
      <main tabIndex={-1}>
        <p class="banner" role="alert">
          {trouble}
        </p>
        {me && <Content key={screen} screen={screen} query={query} me={me} />}
      </main>
    </div>
  );
}

function Content({ screen, query, me }: { screen: string; query: Query; me: Me }) {
  const [fault] = useErrorBoundary();
  const View = SCREENS.get(screen)?.View;
  if (View && !fault) return <View query={query} me={me} />;
  return (
    <Page title={fault ? "Something went wrong" : "Page not found"}>
      <Empty>
        {fault ? String(fault) : "The console has no page at this address."} <a href={link("inbox")}>Go to the inbox</a>
      </Empty>
    </Page>
  );
}

function Runs({ query }: { query: Query }) {
  return query.item ? <RunPage key={query.item} id={query.item} /> : <RunList query={query} />;
}

function Sidebar({ me }: { me: Me }) {
  const { waits = 0, handoffs = 0 } = useInboxCounts();
  const screens = [...SCREENS].filter(([, { isForOperator }]) => !isForOperator || me.role === "operator");
  return (
    <header class="sidebar">
      <button type="button" class="skip" onClick={() => document.querySelector("main")?.focus()}>
        Skip to the content
      </button>
      <span class="brand">
        <img src="console/icon.svg" alt="" width="22" height="22" />
        Conclave
      </span>
      <nav aria-label="Screens">
        {screens.map(([name, { label }]) => (
          <a key={name} href={link(name)} aria-current={name === address.value.screen ? "page" : undefined}>
            {label} {name === "inbox" && waits + handoffs > 0 && <span class="count">{waits + handoffs}</span>}
          </a>
        ))}
      </nav>
      <div class="account">
        <span class="clip muted">{me.user ?? "Operator"}</span>
        {token.value && (
          <button type="button" class="quiet" onClick={() => setToken(null)}>
            Sign out
          </button>
        )}
      </div>
    </header>
  );
}
