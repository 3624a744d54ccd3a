// The least that a JSON API on node:http can do: it parses the body, and sends it back.
import { createServer } from "node:http";

const server = createServer((request, response) => {
  let body = "";
  request.setEncoding("utf8").on("data", (text) => {
    body += text;
  });
  request.on("end", () => response.setHeader("content-type", "application/json").end(JSON.stringify(JSON.parse(body))));
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
