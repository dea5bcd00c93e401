// Runs the npm package oidc-provider on a free loopback port.
//
// Usage: node oidc_issuer.mjs PEERS_DIRECTORY
// Each line of stdin is a JSON object of settings. The script applies it and prints the issuer's URL.
//   keyIds:          The published keys. The first one signs tokens.
//   lifetimeSeconds: The lifetime of an access token.
//   scopes:          The scopes that the issuer grants for any resource.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

console.info = console.warn; // oidc-provider's notices must not be written to stdout.
const { Provider } = createRequire(`${process.argv[2]}/`)("oidc-provider");
const keysById = new Map();
let handleRequest;

function getKey(kid) {
  if (!keysById.has(kid)) {
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    keysById.set(kid, { ...privateKey.export({ format: "jwk" }), kid });
  }
  return keysById.get(kid);
}

function createProvider(url, { keyIds, lifetimeSeconds, scopes }) {
  return new Provider(url, {
    jwks: { keys: keyIds.map(getKey) },
    scopes: ["openid", "offline_access", ...scopes],
    clients: [
      {
        client_id: "notebook",
        application_type: "native",
        token_endpoint_auth_method: "none",
        redirect_uris: ["http://127.0.0.1/callback"],
        grant_types: ["authorization_code", "refresh_token"],
      },
      {
        client_id: "nightly-job",
        client_secret: "secret-of-the-nightly-job",
        grant_types: ["client_credentials"],
        response_types: [],
      },
    ],
    features: {
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (context, resource) => ({
          audience: resource,
          scope: scopes.join(" "),
          accessTokenFormat: "jwt",
          accessTokenTTL: lifetimeSeconds,
          jwt: { sign: { alg: "RS256", kid: keyIds[0] } },
        }),
      },
    },
  });
}

const server = createServer((request, response) => handleRequest(request, response));
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${server.address().port}`;
for await (const line of createInterface({ input: process.stdin })) {
  handleRequest = createProvider(url, JSON.parse(line)).callback();
  console.log(url);
}
process.exit();
