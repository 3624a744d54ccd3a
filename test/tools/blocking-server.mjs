// An MCP server written by hand: the SDK can neither send a 64-bit integer nor be asked to block.
import { createInterface } from "node:readline";

export function answer({ id, method, params }) {
  if (params?.name === "hang") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  const schema = '{"type":"object","properties":{"id":{"type":"integer","maximum":9223372036854775807}}}';
  const results = {
    initialize: '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}',
    "tools/list": `{"tools":[{"name":"order","inputSchema":${schema}},{"name":"hang","inputSchema":${schema}}]}`,
    "tools/call": '{"content":[],"structuredContent":{"id":1234567890123456789,"note":"a\u2028b"}}',
  };
  if (params?.arguments?.result) results[method] = params.arguments.result;
  const outcome = results[method] ? `"result":${results[method]}` : '"error":{"code":-32601,"message":"unknown"}';
  return id === undefined ? "" : `{"jsonrpc":"2.0",${outcome},"id":${JSON.stringify(id)}}`;
}

if (process.argv[2] === "stdio") {
  createInterface(process.stdin).on("line", (line) => process.stdout.write(`${answer(JSON.parse(line))}\r\n`));
}
