// The load client of the served rows. It does as little as it can, since a heavier one would hold back the bare echo.
import { connect } from "node:net";

/** A kept connection that has one request at a time, and reads only answers that state their length. */
function openConnection({ hostname, port }) {
  const socket = connect({ host: hostname, port, noDelay: true }).setEncoding("latin1");
  let [received, caller] = ["", undefined];
  socket.on("data", (text) => {
    received += text;
    const start = received.indexOf("\r\n\r\n") + 4;
    if (start < 4) return;
    const length = /^content-length: (\d+)/im.exec(received)?.[1];
    if (!length || !received.startsWith("HTTP/1.1 200")) return caller.reject(new Error(`bad answer:\n${received}`));
    if (received.length < start + Number(length)) return;
    caller.resolve(JSON.parse(received.slice(start)));
    received = "";
  });
  socket.on("error", (error) => caller.reject(error));
  socket.on("close", () => caller.reject(new Error("the server closed the connection")));
  const send = (request) => {
    caller = Promise.withResolvers();
    socket.write(request);
    return caller.promise;
  };
  return { socket, send };
}

/** Gives a function that posts a value as JSON, which must be ASCII, and resolves with the answer. */
export function poster(address) {
  const url = new URL(address);
  const head = `POST ${url.pathname} HTTP/1.1\r\nhost: ${url.host}\r\ncontent-type: application/json\r\n`;
  const idle = [];
  return async (value) => {
    // A server closes the connections that lay idle while the other contenders had their turns.
    while (idle.length && !idle.at(-1).socket.writable) idle.pop();
    const connection = idle.pop() ?? openConnection(url);
    const body = JSON.stringify(value);
    const answer = await connection.send(`${head}content-length: ${body.length}\r\n\r\n${body}`);
    idle.push(connection);
    return answer;
  };
}
