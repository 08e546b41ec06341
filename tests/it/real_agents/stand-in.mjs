// Runs an agent beside stand-ins for a remote MCP server and a model, which note what they were sent. They refuse every
// request, unless `script.json` lists tool calls for the model to make. The ports are fixed because the network
// namespace is this run's own.
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";

const home = process.env.HOME;
const refuse = (_request, response) => response.writeHead(400).end();
const note = (request, response) => {
  appendFileSync(`${home}/calls`, `${request.url} ${request.headers.authorization}\n`);
  refuse(request, response);
};
const play = async (request, response) => {
  if (request.method !== "POST") return refuse(request, response);
  const { messages, tools = [] } = await json(request);
  const results = messages.filter((message) => message.role === "tool");
  writeFileSync(`${home}/told`, JSON.stringify([tools.map((tool) => tool.function?.name), results]));
  const [name, input] = JSON.parse(readFileSync(`${home}/script.json`))[results.length] ?? [];
  const call = { index: 0, id: `c${results.length}`, type: "function", function: { name, arguments: JSON.stringify(input) } };
  const delta = { role: "assistant", ...(name ? { tool_calls: [call] } : { content: "Done." }) };
  const choice = { index: 0, delta, finish_reason: name ? "tool_calls" : "stop" };
  const chunk = JSON.stringify({ id: "one", object: "chat.completion.chunk", created: 0, model: "stand-in", choices: [choice] });
  response.writeHead(200, { "content-type": "text/event-stream" }).end(`data: ${chunk}\n\ndata: [DONE]\n\n`);
};
const identity = { key: readFileSync(`${home}/server.key`), cert: readFileSync(`${home}/server.pem`) };
https.createServer(identity, note).listen(8443, "127.0.0.1");
http.createServer(existsSync(`${home}/script.json`) ? play : refuse).listen(8080, "127.0.0.1");

const [program, ...args] = process.argv.slice(2);
spawn(program, args, { stdio: "inherit" }).on("close", () => process.exit());
