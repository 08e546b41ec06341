// Runs an agent beside stand-ins for a remote MCP server and a model, which refuse every request. The server's
// stand-in notes what it was sent. The ports are fixed because the network namespace is this run's own.
import { spawn } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";

const home = process.env.HOME;
const refuse = (_request, response) => response.writeHead(400).end();
const note = (request, response) => {
  appendFileSync(`${home}/calls`, `${request.url} ${request.headers.authorization}\n`);
  refuse(request, response);
};
const identity = { key: readFileSync(`${home}/server.key`), cert: readFileSync(`${home}/server.pem`) };
https.createServer(identity, note).listen(8443, "127.0.0.1");
http.createServer(refuse).listen(8080, "127.0.0.1");

const [program, ...args] = process.argv.slice(2);
spawn(program, args, { stdio: "inherit" }).on("close", () => process.exit());
