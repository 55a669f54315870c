// A receiver that checks each request as its path says, with that vendor's own library. It answers 200 only if the
// request passes, and fails once a byte of its body is changed.
import "@shopify/shopify-api/adapters/node";

import { createPublicKey, verify } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { verify as verifyGitHub } from "@octokit/webhooks-methods";
import { LogSeverity, shopifyApi } from "@shopify/shopify-api";
import { CloudEvent, HTTP } from "cloudevents";
import Stripe from "stripe";

const { SECRET, PUBLIC_KEY } = process.env;
const shopify = shopifyApi({
  apiKey: "test",
  apiSecretKey: SECRET,
  apiVersion: "2025-10",
  hostName: "shop.test",
  isEmbeddedApp: false,
  logger: { level: LogSeverity.Error },
});

const checks = {
  "/github": ({ headers }, body) => verifyGitHub(SECRET, body, headers["x-hub-signature-256"]),
  "/stripe": ({ headers }, body) => Stripe.webhooks.constructEvent(body, headers["stripe-signature"], SECRET),
  "/shopify": async (rawRequest, rawBody) => (await shopify.webhooks.validate({ rawBody, rawRequest })).valid,
  // The Standard Webhooks libraries do not read `v1a`, so this follows the specification with Node's own Ed25519.
  "/ed25519": ({ headers }, body) => {
    const x = Buffer.from(PUBLIC_KEY.replace("whpk_", ""), "base64").toString("base64url");
    const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
    const signed = Buffer.from(`${headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`);
    const signature = headers["webhook-signature"].split(" ").find((one) => one.startsWith("v1a,"));
    return verify(null, signed, key, Buffer.from(signature.slice(4), "base64"));
  },
};

const server = createServer(async (request, response) => {
  const body = await text(request);
  const passes = async (body) => checks[request.url](request, body);
  const [whole, changed] = await Promise.all([body, body + " "].map((one) => passes(one).catch(() => false)));
  response.writeHead(whole && !changed ? 200 : 401).end();
}).listen(0, "127.0.0.1", () => {
  const event = HTTP.structured(new CloudEvent({ type: "order.paid", source: "/shop", id: "A-1", data: { note: "é" } }));
  console.log(JSON.stringify({ port: server.address().port, event }));
});
