/** The events that only the core may emit. */
export const CORE_EVENTS = new Set([
  "plugin.state",
  "plugins.changed",
  "message.received",
  "reply.ready",
  "wait.created",
  "data.forgotten",
]);
