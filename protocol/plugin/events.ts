/** The events that only the core may emit. */
export const CORE_EVENTS = new Set([
  "plugin.state",
  "plugins.changed",
  "message.received",
  "reply.ready",
  "wait.created",
  "data.forgotten",
]);

/** A plugin emits this when its `tools` would now give another list. */
export const TOOLS_CHANGED = "tools.changed";
