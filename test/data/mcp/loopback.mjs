// Preloaded into the suite, whose servers would listen on every interface.
import { Server } from "node:net";

Server.prototype.listen = function (port, onListening) {
  // Given a host, `listen` binds later, but the suite reads the address at once. `_listen2` binds before it returns.
  if (onListening) this.once("listening", onListening);
  this._listen2("127.0.0.1", port, 4);
  return this;
};
