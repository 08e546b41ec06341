// What pages cannot do with links and forms alone. Markup asks for each behaviour with a `data-` attribute.

/** @typedef {{ id: string, digest: string, outcome?: string }} Unit */
/** @typedef {{ units?: Unit[], notes?: string[], token?: string }} Data */
/** @typedef {{ data?: Data, error?: { message: string, hint?: string } }} Envelope */

const toast = /** @type {HTMLElement} */ (document.getElementById("toast"));

/** @type {{ createHTML(text: string): string }} Only our own server's fragments ever become markup. */
const fragments = Reflect.get(window, "trustedTypes")?.createPolicy("fragment", { createHTML: String }) ?? {
  createHTML: String,
};

/**
 * @param {"good" | "bad" | "busy"} tone
 * @param {(string | undefined)[]} messages
 */
function say(tone, ...messages) {
  const lines = messages.flatMap((message) => {
    if (!message) return [];
    const line = document.createElement("p");
    const parts = (message[0].toUpperCase() + message.slice(1)).split("`");
    const code = (/** @type {string} */ textContent) => Object.assign(document.createElement("code"), { textContent });
    line.append(...parts.map((part, index) => (index % 2 ? code(part) : part)));
    return [line];
  });
  const close = Object.assign(document.createElement("button"), { textContent: "×", ariaLabel: "Dismiss" });
  close.onclick = () => toast.replaceChildren();
  toast.className = tone;
  toast.replaceChildren(...lines, close);
  if (tone === "good" && lines.length === 1) setTimeout(() => close.isConnected && close.click(), 5000);
}

/**
 * Calls the API for a form, then shows the unit that waits for a decision, or else the next page.
 * @param {HTMLFormElement} form
 * @param {BodyInit} body
 */
async function send(form, body, query = "") {
  const { api = "", method = "POST", done, next, review } = form.dataset;
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  say("busy", "Working…");
  try {
    // A cookie only reads. To change things, the Hub wants its token, and the registry its session's key.
    const [token, key] = [localStorage.getItem("token"), localStorage.getItem("key")];
    const headers = new Headers(key ? [["Sealpack-Session-Key", key]] : []);
    if (token && document.querySelector("main[data-takes-token]")) headers.set("Authorization", `Bearer ${token}`);
    /** @type {Envelope} */
    const { data, error } = await (await fetch(api + query, { method, headers, body })).json();
    const waiting = data?.units?.filter((unit) => ["waiting", "quarantined"].includes(unit.outcome ?? "")) ?? [];
    const needsReview = review && waiting.length > 0;
    if (error && !needsReview) return say("bad", error.message, error.hint);
    const result = needsReview ? "Scanned. Nothing reaches an agent until you approve it." : done;
    const [messages, focus] = [[result, ...(data?.notes ?? [])], form.querySelector("button")?.id];
    sessionStorage.setItem("after", JSON.stringify({ messages, issued: data?.token, focus }));
    const [only] = needsReview && waiting.length === 1 ? waiting : [];
    const target = only ? `${review}?${new URLSearchParams({ unit: only.id, digest: only.digest })}` : next;
    if (target) location.assign(target);
    else location.reload();
  } catch {
    say("bad", "The server did not answer.", "Check that it is still running, and try again.");
  } finally {
    form.ariaBusy = null;
  }
}

/**
 * The filled fields as a JSON object. A name's ticked boxes make a list, and a `data-json` field holds JSON.
 * @param {HTMLFormElement} form
 */
function fields(form) {
  const controls = [...form.querySelectorAll("input"), ...form.querySelectorAll("select")];
  const entries = controls.map(({ name, type, value, dataset }) => {
    if (type === "checkbox") return [name, new FormData(form).getAll(name)];
    return [name, "json" in dataset ? JSON.parse(value) : value.trim() || undefined];
  });
  return JSON.stringify(Object.fromEntries(entries));
}

/**
 * @param {HTMLFormElement} form
 * @param {[string, File][]} files Each with its path.
 */
function upload(form, files) {
  const [body, limit] = [new FormData(), Number(form.dataset.limit)];
  // A browser hides the answer to a request that is refused before it has all been sent.
  if (files.reduce((sum, [, file]) => sum + file.size, 0) > limit) {
    return say("bad", `That is more than ${limit >> 20} MiB.`, "Choose only the unit's own folder.");
  }
  files.forEach(([path, file]) => body.append("file", file, path));
  const name = String(new FormData(form).get("as")).trim();
  return send(form, body, name && `?as=${encodeURIComponent(name)}`);
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<[string, File][]>}
 */
async function filesIn(entry) {
  if (entry.isFile) {
    const leaf = /** @type {FileSystemFileEntry} */ (entry);
    const file = await new Promise((resolve, reject) => leaf.file(resolve, reject));
    return [[entry.fullPath.slice(1), file]];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const files = [];
  // A folder is read in batches, and the last is empty.
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return files;
    files.push(...(await Promise.all(batch.map(filesIn))).flat());
  }
}

/** @param {HTMLFormElement} form */
function acceptFiles(form) {
  form.onchange = ({ target }) => {
    const input = /** @type {HTMLInputElement} */ (target);
    if (input.type !== "file") return;
    upload(form, [...(input.files ?? [])].map((file) => [file.webkitRelativePath || file.name, file]));
    input.value = "";
  };
  document.ondragover = (event) => {
    event.preventDefault();
    form.classList.add("over");
  };
  document.ondragleave = () => form.classList.remove("over");
  document.ondrop = async (event) => {
    event.preventDefault();
    form.classList.remove("over");
    const read = [...(event.dataTransfer?.items ?? [])].map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry ? filesIn(entry) : /** @type {[string, File][]} */ (file ? [[file.name, file]] : []);
    });
    await Promise.all(read).then(
      (files) => upload(form, files.flat()),
      () => say("bad", "The browser could not read that.", "Zip the folder, and drop the zip."),
    );
  };
}

/**
 * Fetches the slow part of a page. Each element of the answer replaces the one that has its id.
 * @param {HTMLElement} placeholder
 */
async function load(placeholder) {
  try {
    const response = await fetch(placeholder.dataset.load ?? "");
    if (!response.ok) throw new Error(response.statusText);
    const template = document.createElement("template");
    template.innerHTML = fragments.createHTML(await response.text());
    [...template.content.children].forEach((part) => document.getElementById(part.id)?.replaceWith(part));
  } catch {
    placeholder.className = "notice warn";
    placeholder.textContent = "This could not be loaded. Reload the page to try again.";
  }
}

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if (!form.dataset.api) return;
  event.preventDefault();
  if (!form.classList.contains("drop")) send(form, fields(form));
});

for (const button of document.querySelectorAll("button[data-copy]")) {
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(button.getAttribute("data-copy") ?? "");
      say("good", "Copied.");
    } catch {
      // Browsers keep the clipboard from pages that are not served over HTTPS.
      getSelection()?.selectAllChildren(button.previousElementSibling ?? button);
      say("good", "Selected. Copy it with the keyboard.");
    }
  });
}

document.querySelectorAll("form").forEach((form) => form.classList.contains("drop") && acceptFiles(form));
document.querySelectorAll("p").forEach((placeholder) => placeholder.dataset.load && load(placeholder));

// Cookies reach every port of a host, so the token that may change things is kept where only this origin can read it.
const address = new URL(location.href);
if (address.searchParams.has("token")) {
  const isAccepted = document.querySelector("main[data-takes-token]");
  if (isAccepted) localStorage.setItem("token", address.searchParams.get("token") ?? "");
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

if (address.hash.startsWith("#key=")) {
  localStorage.setItem("key", address.hash.slice("#key=".length));
  address.hash = "";
  history.replaceState(null, "", address);
}

const after = JSON.parse(sessionStorage.getItem("after") ?? "null");
sessionStorage.removeItem("after");
if (after) {
  say("good", ...after.messages);
  document.getElementById(after.focus)?.focus();
}
if (after?.issued) {
  document.getElementById("issued")?.removeAttribute("hidden");
  document.querySelector("#issued code")?.append(after.issued);
  document.querySelector("#issued button")?.setAttribute("data-copy", after.issued);
}
