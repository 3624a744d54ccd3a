import type { Wait } from "#server/schemas.js";

export type { ConversationId } from "#orchestrator/conversations/messages.js";
export type { TraceNode } from "#orchestrator/runs/trace.js";
export type { Message } from "#server/conversations.js";
export type { Handoff, Queue as HandoffPage } from "#server/handoffs.js";
export type { Caller as Me } from "#server/identity/caller.js";
export type { Schedule } from "#server/schedules.js";
export type { Agent, Plugin, Run, RunSummary, Totals, Wait, Worker } from "#server/schemas.js";

export type WaitPage = { waits: Wait[]; total: number; next?: string };
