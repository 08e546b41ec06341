// A real OpenID provider, and a person at a browser.
//   node openid.mjs serve             prints the issuer, then reads the registry's URL from standard input
//   node openid.mjs visit URL         submits every form that it meets, and prints the last page
//   node openid.mjs job ISSUER URL    prints a CI job's token for the registry at URL
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [mode, url, audience] = process.argv.slice(2);
const secret = "a secret/with+signs";

if (mode === "serve") {
  const { Provider } = createRequire(import.meta.url)("oidc-provider");
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  console.log(issuer);
  const registry = String(await once(process.stdin, "data")).trim();
  const grant_types = ["authorization_code", "client_credentials", "urn:ietf:params:oauth:grant-type:device_code"];
  const provider = new Provider(issuer, {
    clients: [{ client_id: "sealpack", client_secret: secret, redirect_uris: [`${registry}/auth/callback`], grant_types }],
    claims: { email: ["email", "email_verified"], profile: ["groups"] },
    pkce: { required: () => true },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ["staff"] }),
    }),
    features: {
      deviceFlow: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: { getResourceServerInfo: (_, audience) => ({ scope: "", audience, accessTokenFormat: "jwt" }) },
    },
  });
  server.on("request", provider.callback());
} else if (mode === "job") {
  const body = new URLSearchParams({ grant_type: "client_credentials", resource: audience });
  const headers = { authorization: `Basic ${btoa(`sealpack:${encodeURIComponent(secret)}`)}` };
  console.log((await (await fetch(`${url}/token`, { method: "POST", body, headers })).json()).access_token);
} else {
  const jar = new Map();
  for (let [next, body] = [url, undefined]; ; ) {
    const headers = { cookie: [...jar.values()].join("; ") };
    const response = await fetch(next, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    response.headers.getSetCookie().forEach((cookie) => jar.set(cookie.split("=")[0], cookie.split(";")[0]));
    const [page, location] = [await response.text(), response.headers.get("location")];
    const action = page.match(/<form[^>]* action="([^"]*)"/)?.[1];
    if (!location && !action) {
      console.log(page);
      break;
    }
    const fields = [...page.matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g)].map((field) => field.slice(1));
    body = location ? undefined : new URLSearchParams([...fields, ["login", "ada"], ["password", "any"]]);
    next = new URL(location ?? action, next);
  }
}
