import { z } from "zod";
import { Corrections } from "../agents/router/corrections/library.js";
import type { Conclave } from "../index.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { nameOf } from "./identity/caller.js";
import { named } from "./schemas.js";

const Correction = named(
  "Correction",
  z.object({
    id: z.string(),
    run: z.string(),
    router: z.string(),
    text: z.string().describe("What the customer wrote"),
    label: z.string(),
    was: z.string().nullable().describe("The label that the router gave"),
    user: z.string().optional(),
    conversation: z.string().optional(),
    by: z.string().optional(),
    at: z.number(),
  }),
);
const Correct = named("Correct", z.strictObject({ label: z.string().min(1).max(500), router: z.string().optional() }));
const Listed = named(
  "Corrections",
  z.object({
    corrections: z.array(Correction),
    labels: z.array(z.string()).optional().describe("With `router`: the labels that a correction may give"),
  }),
);
const Removed = named("RemovedCorrection", z.object({ removed: z.boolean() }));

export function correctionEndpoints(app: Conclave): Endpoint[] {
  const corrections = new Corrections(app);
  return [
    endpoint({
      method: "POST",
      url: "/v1/runs/:id/correct",
      role: "staff",
      name: "correctRun",
      summary: "Say what label a run should have had, for its router to learn",
      body: Correct,
      response: Correction,
      handle: ({ id, body, caller }) => corrections.add(id, body.label, { router: body.router, by: nameOf(caller) }),
    }),
    endpoint({
      method: "GET",
      url: "/v1/corrections",
      role: "staff",
      name: "listCorrections",
      summary: "Corrections, oldest first",
      query: z.object({ router: z.string().optional() }),
      response: Listed,
      handle: async ({ query: { router } }) => ({
        corrections: await corrections.list({ router }),
        labels: router === undefined ? undefined : await corrections.labels(router),
      }),
    }),
    endpoint({
      method: "DELETE",
      url: "/v1/corrections/:id",
      role: "staff",
      name: "removeCorrection",
      summary: "Remove a correction, or those of a run",
      response: Removed,
      async handle({ id }) {
        await corrections.remove(id);
        return { removed: true };
      },
    }),
  ];
}
