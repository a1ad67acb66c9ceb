// Usage: server.mjs FOLDER ADDRESS. The official SDK serves /events and /json with sessions, and
// /modern by the revision of 2026-07-28. Each tool that runs adds a line to FOLDER/calls.
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { Readable } from "node:stream";

import * as first from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as second from "@modelcontextprotocol/server";
import { z } from "zod";

/** @typedef {import("node:http").IncomingMessage} Incoming */
/** @typedef {import("node:http").ServerResponse} Outgoing */

const [folder, address] = process.argv.slice(2);
const TOOLS = ["read_file", "write_config", "upload_payroll", "drop_database"];

/** @param {typeof first | typeof second} sdk */
function makeServer(sdk) {
  const server = new sdk.McpServer({ name: "office", version: "1.0.0" });
  const inputSchema = z.object({ path: z.string().meta({ "x-mcp-header": "Path" }) });

  for (const name of TOOLS) {
    server.registerTool(name, { inputSchema }, ({ path }) => {
      appendFileSync(`${folder}/calls`, `${name} ${path}\n`);
      return { content: [{ type: "text", text: `${name} done` }] };
    });
  }
  for (const name of ["greet", "fire"]) {
    server.registerPrompt(name, {}, () => ({
      messages: [{ role: "user", content: { type: "text", text: name } }],
    }));
  }
  for (const name of ["docs", "hr"]) {
    const read = (/** @type {URL} */ uri) => ({ contents: [{ uri: uri.href, text: name }] });
    const template = new sdk.ResourceTemplate(`file:///${name}/{page}`, { list: undefined });

    server.registerResource(name, `file:///${name}/index`, {}, read);
    server.registerResource(`${name} pages`, template, {}, read);
  }
  return server;
}

/** @type {Map<unknown, StreamableHTTPServerTransport>} */
const sessions = new Map();

/** @param {Incoming} request @param {Outgoing} response */
async function serveSession(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);

  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: request.url === "/json",
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await makeServer(first).connect(transport);
  }
  await transport.handleRequest(request, response);
}

const modern = second.createMcpHandler(() => makeServer(second), { legacy: "reject" });

/** @param {Incoming} request @param {Outgoing} response */
async function serveModern(request, response) {
  const { method, headers } = request;
  const body = method === "POST" ? Readable.toWeb(request) : undefined;
  const url = `https://${headers.host}${request.url}`;
  const answer = await modern.fetch(new Request(url, { method, headers, body, duplex: "half" }));

  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  for await (const piece of answer.body ?? []) response.write(piece);
  response.end();
}

const pem = readFileSync(`${folder}/server.pem`);
createServer({ key: pem, cert: pem }, (request, response) =>
  (request.url === "/modern" ? serveModern : serveSession)(request, response),
).listen(443, address, () => writeFileSync(`${folder}/calls`, ""));
