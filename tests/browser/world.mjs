// A registry, a publisher who owns the public namespace `acme`, a user with a project, and a browser.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";

const root = fs.mkdtempSync(join(tmpdir(), "sealpack-browser-"));
const binary = (name) => join(process.env.SEALPACK_BIN_DIR, name);
const servers = [];

export const path = (name) => join(root, name);
export const exists = (name) => fs.existsSync(path(name));
export const read = (name) => fs.readFileSync(path(name), "utf8");
export const skill = (name, body) => `---\nname: ${name}\ndescription: Helps with ${name} work.\n---\n\n${body}\n`;

export function write(name, text) {
  fs.mkdirSync(dirname(path(name)), { recursive: true });
  fs.writeFileSync(path(name), text);
}

function person(folder) {
  fs.mkdirSync(path(folder));
  const options = { cwd: path(folder), env: { HOME: path(`${folder}-home`), USER: "tester" } };
  const run = (line, input) => JSON.parse(execFileSync(binary("sealpack"), ["--json", ...line.split(" ")], { ...options, input })).data;
  return Object.assign(run, { options });
}

async function serve(name, line, options) {
  const server = spawn(binary(name), line.split(" "), { ...options, stdio: ["ignore", "pipe", "ignore"] });
  servers.push(server);
  for await (const line of createInterface(server.stdout)) {
    if (line.includes("listening on ")) return line.split("listening on ")[1];
  }
  throw new Error(`${name} did not start`);
}

export const [publisher, user] = [person("publisher"), person("shop")];
export const registry = await serve("sealpack-registry", `serve --data ${path("data")} --listen 127.0.0.1:0`);
publisher(`login ${registry} --token-stdin`, read("data/admin.token"));
publisher("keygen acme-2027-A");
export const { anchor } = publisher("namespace create acme --public");
user("init --agent claude");
user(`trust add ${anchor}`);

/** On its usual port, where the site's links look for it. The network is this suite's alone. */
export const hub = await serve("sealpack", "hub", user.options);

export function publish(name, version, body, flags = "--namespace acme") {
  write(`publisher/${name}/SKILL.md`, skill(name, body));
  publisher(`publish ${name} --version ${version} ${flags}`);
}

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", env: { PATH: process.env.PATH, HOME: root } });
export const page = await browser.newPage();
page.setDefaultTimeout(15_000);

/** Script errors, and anything that the content security policy had to stop. */
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : faults.push(dialog.message())));

after(async () => {
  await browser.close();
  servers.forEach((server) => server.kill());
  fs.rmSync(root, { recursive: true });
});

export const sees = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** Reaches a control with Tab alone, and presses a key on it. Nothing in this suite uses the mouse. */
export async function press(role, name, key = "Enter") {
  const control = page.getByRole(role, { name }).first();
  await control.waitFor();
  await page.waitForLoadState();
  await page.locator("[data-load]").waitFor({ state: "detached" });
  for (let tabs = 0; !(await control.evaluate((element) => element === document.activeElement)); tabs++) {
    assert(tabs < 80, `Tab does not reach the ${role} ${name}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press(key);
}

/** The screen shows `text`, and passes axe and fits its window, wide in light and at phone width in dark. */
export async function screen(text) {
  await sees(text);
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [["dark", 360], ["light", 1280]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(serious.map(({ id, nodes }) => `${id} at ${width}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `it overflows at ${width}`);
  }
  assert.deepEqual(faults, []);
}
