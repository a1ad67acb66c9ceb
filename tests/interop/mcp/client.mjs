// Usage: client.mjs URL. Each line of input is [method of the official SDK's client, parameters],
// and gets a line with the result or the error.
import { createInterface } from "node:readline";

import * as second from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = new URL(process.argv[2]);
const identity = { name: "agent", version: "1.0.0" };
const isModern = url.pathname === "/modern";

const client = isModern
  ? new second.Client(identity, { versionNegotiation: { mode: { pin: "2026-07-28" } } })
  : new Client(identity);
const transport = new (
  isModern ? second.StreamableHTTPClientTransport : StreamableHTTPClientTransport
)(url);

await client.connect(transport);
for await (const line of createInterface({ input: process.stdin })) {
  const [method, parameters] = JSON.parse(line);
  const answer = await client[method](parameters).catch(({ code, message }) => ({ code, message }));

  console.log(JSON.stringify(answer));
}
await transport.terminateSession();
await client.close();
