// Calls Errand with the official TypeScript SDK, which checks each result against the tool's outputSchema. Usage: client.cjs URL KEY
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main(url, key) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${key}` } } }));
  await client.listTools();
  const outputSchema = { type: "object", properties: { word: { type: "string" } }, required: ["word"] };
  const { structuredContent } = await client.callTool({ name: "start_session", arguments: { prompt: "Go.", outputSchema } });
  console.log(structuredContent.status, structuredContent.value.word);
  await client.close();
}

main(...process.argv.slice(2));
