import { z } from "zod";
import type { ListWaitsOptions } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import { type CheckedRequest, type Endpoint, endpoint } from "./endpoint.js";
import type { ClientRunOptions, Gateway } from "./gateway.js";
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

  /** Decides the run's only pending wait, or the one that is named. */
  const decide = async (
    exchange: CheckedRequest<{ mode: string }>,
    named: string | undefined,
    act: (id: string, options: ClientRunOptions & { signal: AbortSignal }) => ReturnType<typeof runs.approve>,
  ) => {
    const { id } = await gateway.record(exchange.id);
    // A wait's id names its run, which need not be the one that was just checked.
    if (named !== undefined && !(await runs.waitsOf(id)).some((wait) => wait.id === named)) {
      throw new ConclaveError("NOT_FOUND", `run ${id} has no approval or question "${named}"`);
    }
    const start = (options: ClientRunOptions) =>
      gateway.admit(id, (signal) => act(named ?? id, { ...options, signal }));
    // The decision is stored even if the run then fails, so the client must continue with `resume`.
    return follow(exchange, start, async () => false);
  };

  return [
    endpoint({
      ...RUNNING,
      url: "/v1/runs/:id/approve",
      name: "approveRun",
      summary: "Approve, edit or reject a pending call, and go on with the run",
      body: schemas.Approve,
      handle(exchange) {
        const { approval, ...decision } = exchange.body;
        return decide(exchange, approval, (id, options) => runs.approve(id, { ...decision, ...options }));
      },
    }),
    endpoint({
      ...RUNNING,
      url: "/v1/runs/:id/answer",
      name: "answerRun",
      summary: "Answer a pending question, and go on with the run",
      body: Answer,
      handle(exchange) {
        const { question, value, ...decision } = exchange.body;
        return decide(exchange, question, (id, options) => runs.answer(id, value, { ...decision, ...options }));
      },
    }),
    endpoint({
      method: "GET",
      url: "/v1/waits",
      name: "listWaits",
      summary: "List and count what runs are waiting for",
      query: WaitFilter,
      response: Waits,
      handle: ({ query }) => runs.waits(listing(query)),
    }),
    endpoint({
      method: "GET",
      url: "/v1/decisions",
      name: "listDecisions",
      summary: "List and count past approvals and questions, with who decided what",
      query: WaitFilter,
      response: Waits,
      handle: ({ query }) => runs.decisions(listing(query)),
    }),
  ];
}
