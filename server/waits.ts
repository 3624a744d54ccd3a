import { z } from "zod";
import type { ApproveOptions, ListWaitsOptions, Result, RunRecord, Wait } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import { holdsStep } from "../protocol/plugin/steps.js";
import { type CheckedRequest, type Endpoint, endpoint } from "./endpoint.js";
import type { ClientRunOptions, Gateway } from "./gateway.js";
import { nameOf, requireRole } from "./identity/caller.js";
import { visibleChunks } from "./identity/visible.js";
import { follow, RUNNING } from "./runs.js";
import * as schemas from "./schemas.js";

const WaitFilter = z.strictObject({
  limit: schemas.Page.shape.limit,
  after: z.string().optional().describe("The `next` of the previous page"),
  order: z.enum(["oldest", "newest"]).default("oldest"),
  kind: schemas.Wait.shape.kind.optional().describe("By default, approvals and questions"),
  to: z.enum(["user", "staff"]).optional().describe("Who must act; approvals are for the staff"),
  agent: z.string().optional(),
  user: z.string().optional(),
  conversation: z.string().optional(),
  runId: z.string().optional(),
});

const Waits = schemas.named(
  "Waits",
  z.object({
    waits: z.array(schemas.Wait),
    total: z.int().describe("How many pass the filter, on all pages"),
    next: z.string().optional().describe("Present if there are more"),
  }),
);

const Answer = schemas.named(
  "Answer",
  schemas.Resume.extend({
    question: z.string().optional().describe("Which one, if several are pending"),
    value: z.unknown(),
    typed: z.boolean().optional().describe('The value is text to be read as the schema asks: "40" as a number'),
    by: schemas.Approve.shape.by,
  }),
);

export function waitEndpoints(gateway: Gateway): Endpoint[] {
  const { runs } = gateway.app;
  const listing = ({ agent, order, ...filter }: z.infer<typeof WaitFilter>): ListWaitsOptions => ({
    ...filter,
    newestFirst: order === "newest",
    agents: gateway.agents().filter((name) => name === (agent ?? name)),
  });

  /** Decides the wait that is named, or else the run's only pending one. */
  const decide = async (
    exchange: CheckedRequest<{ mode: string; by?: string }>,
    record: RunRecord,
    named: string | undefined,
    act: (id: string, options: ApproveOptions) => Promise<Result>,
  ) => {
    const { caller, body } = exchange;
    const by = caller.user ?? body.by ?? nameOf(caller);
    const start = ({ onChunk, traceparent }: ClientRunOptions) =>
      gateway.admit(record, caller, (signal) =>
        act(named ?? record.id, { by, signal, traceparent, onChunk: visibleChunks(caller, onChunk) }),
      );
    // The decision is stored even if the run then fails, so the client must continue with `resume`.
    return follow(exchange, start, async () => false);
  };

  return [
    endpoint({
      ...RUNNING,
      url: "/v1/runs/:id/approve",
      role: "staff",
      name: "approveRun",
      summary: "Approve, edit or reject a pending call, and go on with the run",
      body: schemas.Approve,
      async handle(exchange) {
        const { approval, ...decision } = exchange.body;
        const record = await gateway.run(exchange.id, exchange.caller);
        gateway.decider(record, exchange.caller);
        if (approval !== undefined) requireAmong(await runs.waitsOf(record.id), approval, record);
        return decide(exchange, record, approval, (id, options) => runs.approve(id, { ...decision, ...options }));
      },
    }),
    endpoint({
      ...RUNNING,
      url: "/v1/runs/:id/answer",
      role: "customer",
      name: "answerRun",
      summary: "Answer a pending question, and go on with the run",
      body: Answer,
      async handle(exchange) {
        const { caller } = exchange;
        const { question, value, ...decision } = exchange.body;
        const record = await gateway.run(exchange.id, caller);
        if (decision.force || holdsStep(value)) requireRole(caller, "staff");
        const waits = await runs.waitsOf(record.id);
        // In their own run, even a member of staff answers only what the user is asked.
        const isOwn = caller.user !== undefined && caller.user === record.user;
        const allowed = isOwn ? waits.filter((wait) => wait.kind === "question" && wait.to === "user") : waits;
        const named = question ?? (isOwn ? (allowed.find((wait) => !wait.decision)?.id ?? "") : undefined);
        if (named !== undefined) requireAmong(allowed, named, record);
        await gateway.requireBudget(caller);
        return decide(exchange, record, named, (id, options) => runs.answer(id, value, { ...decision, ...options }));
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/waits",
      role: "staff",
      name: "listWaits",
      summary: "List and count what runs are waiting for",
      query: WaitFilter,
      response: Waits,
      handle: ({ query }) => runs.waits(listing(query)),
    }),
    endpoint({
      method: "GET",
      url: "/v1/decisions",
      role: "staff",
      name: "listDecisions",
      summary: "List and count past approvals and questions, with who decided what",
      query: WaitFilter,
      response: Waits,
      handle: ({ query }) => runs.decisions(listing(query)),
    }),
  ];
}

/** A wait's id names its run, which need not be the one that the caller was just allowed to read. */
function requireAmong(waits: Wait[], id: string, run: RunRecord): void {
  if (waits.some((wait) => wait.id === id)) return;
  throw new ConclaveError("NOT_FOUND", `run ${run.id} has no such approval or question for you to decide`);
}
