// An OpenAI-compatible endpoint that asks for the tool, and then answers with its result.
import { createServer } from "node:http";
import { conclusion, TOOL, toolArguments } from "../work.mjs";

const server = createServer((request, response) => {
  let body = "";
  request.setEncoding("utf8").on("data", (text) => {
    body += text;
  });
  request.on("end", () => {
    const { role, content } = JSON.parse(body).messages.at(-1);
    const call = { id: "1", type: "function", function: { name: TOOL.name, arguments: toolArguments(content) } };
    const choice =
      role === "tool"
        ? { message: { role: "assistant", content: conclusion(content) }, finish_reason: "stop" }
        : { message: { role: "assistant", content: null, tool_calls: [call] }, finish_reason: "tool_calls" };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ id: "1", choices: [choice], usage: { prompt_tokens: 10, completion_tokens: 5 } }));
  });
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/v1`));
