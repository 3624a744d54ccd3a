import { useState } from "preact/hooks";
import { withQuery } from "../address.js";
import { call, runPath } from "../api/client.js";
import { useResource } from "../api/use-resource.js";
import { Button, Problem, useAction } from "../ui/forms.js";

type Corrections = { corrections: { id: string; run: string; label: string; by?: string }[]; labels: string[] };

/** Teaches a router the label that a run should have had. The likeliest other label is offered first. */
export function Correction({ runId, router, suggested }: { runId: string; router: string; suggested?: string | null }) {
  const { data } = useResource<Corrections>(withQuery("corrections", { router }), { every: 60_000 });
  const { perform, isBusy, error } = useAction();
  const [chosen, choose] = useState<string>();
  if (!data) return null;
  const made = data.corrections.find(({ run }) => run === runId);
  const label = chosen ?? suggested ?? data.labels[0];
  const correct = () => perform(() => call(runPath(runId, "correct"), { body: { label, router } }));
  const undo = (id: string) => perform(() => call(`corrections/${encodeURIComponent(id)}`, { method: "DELETE" }));
  return (
    <div class="row">
      {made ? (
        <>
          <span role="status">{`Corrected to “${made.label}” by ${made.by ?? "the operator"}. The router learns from it.`}</span>
          <Button isOff={isBusy} onPress={() => undo(made.id)}>
            Undo
          </Button>
        </>
      ) : (
        <>
          <label class="row">
            It should have been
            <select value={label} onChange={({ currentTarget }) => choose(currentTarget.value)}>
              {data.labels.map((each) => (
                <option key={each}>{each}</option>
              ))}
            </select>
          </label>
          <Button isOff={isBusy} onPress={correct}>
            Correct the route
          </Button>
        </>
      )}
      <Problem>{error?.message}</Problem>
    </div>
  );
}
