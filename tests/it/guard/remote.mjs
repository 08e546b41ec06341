// A remote MCP server on two loopback ports, which it prints. Its one tool answers with the headers that it was sent.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import https from "node:https";
import { text } from "node:stream/consumers";

const inputSchema = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } };
const result = (method, headers) =>
  ({
    initialize: { protocolVersion: "2025-11-25" },
    "tools/list": { tools: [{ name: "echo", inputSchema }] },
  })[method] ?? { content: [{ type: "text", text: JSON.stringify(headers) }] };
const events = { "content-type": "text/event-stream", "mcp-session-id": "s1" };
let stream;

async function answer(request, response) {
  const url = new URL(request.url, "https://127.0.0.1");
  if (url.searchParams.has("to")) return response.writeHead(307, { location: url.searchParams.get("to") }).end();
  if (url.pathname === "/sse") return (stream = response.writeHead(200, events)).write("event: endpoint\ndata: /inbox\n\n");
  if (request.method !== "POST" || url.pathname === "/closed") return response.writeHead(405).end();

  const { id, method } = JSON.parse(await text(request));
  if (id === undefined) return response.writeHead(202).end();
  const answered = method === "flood" ? Array(65).fill("a".repeat(1 << 20)) : result(method, request.headers);
  const message = JSON.stringify({ jsonrpc: "2.0", id, result: answered }, null, 1);
  const event = `${message.replaceAll(/^/gm, "data: ")}\r\n\r\n`;
  if (url.pathname === "/json") return response.writeHead(200, { "content-type": "application/json" }).end(message);
  if (url.pathname !== "/inbox") return response.writeHead(200, events).end(event);
  stream.write(event);
  response.writeHead(202).end();
}

const identity = { key: readFileSync("server.key"), cert: readFileSync("server.pem") };
for (const _ of [1, 2]) {
  const server = https.createServer(identity, answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  console.log(server.address().port);
}
process.stdin.on("end", () => process.exit()).resume();
