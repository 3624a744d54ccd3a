import { createRequire } from "node:module";
import { filePart } from "conclave-agents";
import { describe, expect, test } from "vitest";
import { startApp } from "../../agent/helpers.js";
import { refuse, startProvider } from "../../models/server.js";

const installed = createRequire(`${process.env.PROVIDER_PACKAGES}/package.json`);
const image = filePart(Buffer.from("89504e470d0a1a0a", "hex"), "image/png");
const pdf = filePart(Buffer.from("%PDF-1.7"), "application/pdf", "bill.pdf");

const PROVIDERS = {
  anthropic: {
    model: "claude-haiku-4-5",
    sent: (body: any) => body.messages[0].content,
    expected: [
      { type: "image", source: { type: "base64", media_type: "image/png", data: image.data } },
      { type: "document", source: { type: "base64", media_type: "application/pdf", data: pdf.data } },
    ],
  },
  google: {
    model: "gemini-2.5-flash",
    sent: (body: any) => body.contents[0].parts,
    expected: [image, pdf].map(({ mediaType, data }) => ({ inlineData: { mimeType: mediaType, data } })),
  },
  openai: {
    model: "gpt-5",
    sent: (body: any) => body.input[0].content,
    expected: [
      { type: "input_image", image_url: `data:image/png;base64,${image.data}` },
      { type: "input_file", filename: "bill.pdf", file_data: `data:application/pdf;base64,${pdf.data}` },
    ],
  },
};

describe.each([3, 4])("version %i of", (major) => {
  test.each(Object.entries(PROVIDERS))(
    "@ai-sdk/%s sends an image and a PDF",
    async (name, { model, sent, expected }) => {
      const { baseUrl, requests } = await startProvider(refuse(401, "only the request matters here"));
      const config = { package: installed.resolve(name + major), model, baseUrl, apiKey: "sk-test" };
      const app = await startApp({ llm: { use: "ai-sdk", config } }, { model: "llm" });
      await app.run({ parts: [image, pdf] });
      expect(sent(requests[0]!.body)).toMatchObject(expected);
    },
  );
});
