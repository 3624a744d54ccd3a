import type { Agent } from "#server/schemas.js";
import { follow, get } from "./api.js";
import { byId, draw, h, link } from "./dom.js";

/** Agents change only with a reload. */
const AGENTS_LAST = 10_000;

const form = byId<HTMLFormElement>("try");
const chosen = byId<HTMLSelectElement>("agent");
const input = byId<HTMLTextAreaElement>("input");
const asJson = byId<HTMLInputElement>("json");
let agents: Agent[] = [];
let fetchedAt = 0;

export async function refreshAgents(): Promise<void> {
  if (Date.now() - fetchedAt < AGENTS_LAST) return;
  ({ agents } = await get<{ agents: Agent[] }>("agents"));
  fetchedAt = Date.now();
  const before = chosen.value;
  draw(chosen, agents, () => agents.map(({ name }) => h("option", { selected: name === before }, name)));
  if (chosen.value !== before) suggest();
}

/** Shows what the chosen agent takes. */
function suggest(): void {
  const schema = agents.find(({ name }) => name === chosen.value)?.input;
  const fields = Object.keys(schema?.properties ?? {}).map((key) => `${JSON.stringify(key)}: …`);
  asJson.checked = schema?.type !== undefined && schema.type !== "string";
  input.placeholder = fields.length ? `{ ${fields.join(", ")} }` : `Try ${chosen.value}…`;
}

async function submit(): Promise<void> {
  // A run that has been named is recorded, whatever the config. `randomUUID` would need https.
  const runId = [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
  const body = {
    runId,
    agent: chosen.value,
    conversation: byId<HTMLInputElement>("conversation").value || undefined,
    input: asJson.checked ? JSON.parse(input.value) : input.value,
  };
  await follow(runId, "runs", body, () => {
    location.hash = link("runs", runId);
    input.select();
  });
}

chosen.addEventListener("change", suggest);
input.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  byId("try-error").textContent = "";
  submit().catch((error: Error) => {
    byId("try-error").textContent = error.message;
  });
});
