export * from "@modelcontextprotocol/client";
export * from "@modelcontextprotocol/client/stdio";
