// oidc-provider as a bank's issuer: node issuer.js HOST:PORT jwt|opaque SECRET
import { Provider } from "oidc-provider";

const [address, accessTokenFormat, secret] = process.argv.slice(2);
const [host, port] = address.split(":");
const client = { client_secret: secret, redirect_uris: [], response_types: [] };

console.info = () => {}; // its notices would mix with the lines below
const provider = new Provider(`http://${address}`, {
  clients: [
    { ...client, client_id: "demo-partner", grant_types: ["client_credentials"] },
    { ...client, client_id: "gateway", grant_types: [] },
  ],
  features: {
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    dPoP: { enabled: true, nonceSecret: Buffer.alloc(32, 1), requireNonce: () => true },
    resourceIndicators: {
      defaultResource: () => "urn:qifeng",
      getResourceServerInfo: () => ({ audience: "qifeng-gateway", scope: "accounts.read", accessTokenFormat }),
    },
  },
});
provider.on("grant.error", (_, error) => console.log(error.error));
provider.on("grant.success", () => console.log("issued"));
provider.listen(Number(port), host);
