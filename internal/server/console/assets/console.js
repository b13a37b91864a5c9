// Every page works without this. It writes nothing as markup but what the server has rendered.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const controls = "input:not([type=hidden]), textarea, select";

// It throws if Amend does not answer in time.
async function fetchPage(address, options) {
  const reply = await fetch(address, { signal: AbortSignal.timeout(30000), ...options });
  return { reply, page: new DOMParser().parseFromString(await reply.text(), "text/html") };
}

function warn(text) {
  byId("offline").hidden = !text;
  if (byId("offline").textContent !== text) byId("offline").textContent = text;
}

// Replaces a part of the page, and keeps what has been typed, ticked, opened and focused in it.
function replace(old, fresh) {
  const name = (e) => [e.tagName, e.form?.id, e.name, e.href, e.matches("[type=checkbox], button") ? e.value : "", e.matches("summary, button, a") && e.textContent].join();
  const twins = new Map(all("a, button, summary, pre, " + controls, fresh).map((e) => [name(e), e]));
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  for (const e of all("summary, " + controls, old)) {
    const twin = twins.get(name(e));
    if (twin && e.matches("summary")) twin.parentElement.open = e.parentElement.open;
    else if (twin && e.type === "checkbox") twin.checked = e.checked;
    else if (twin && e.value !== e.defaultValue) twin.value = e.value;
  }
  old.replaceWith(fresh);
  if (focused) twins.get(name(focused))?.focus({ preventScroll: true });
}

// A part with data-live is brought up to date after that many seconds. One with data-version is
// replaced when that changes, unless someone is working in it. It is then marked as out of date.
async function follow() {
  const rendered = new Map(all("[data-live]").map((part) => [part.id, part.outerHTML]));
  for (;;) {
    const seconds = Math.min(...all("[data-live]").map((part) => Number(part.dataset.live)));
    await Promise.race([pause(seconds * 1000), new Promise((resolve) => (document.onvisibilitychange = resolve))]);
    if (document.hidden) continue;
    const address = location.href;
    const { reply, page } = await fetchPage(address, { headers: { "Amend-Poll": "1" } }).catch(() => ({}));
    if (address !== location.href) continue;
    if (!reply?.ok || reply.redirected) {
      warn((reply?.redirected ? "You have been signed out" : "Amend is not answering") + ", so this page may be out of date.");
      continue;
    }
    warn("");
    byId("as-of").textContent = page.getElementById("as-of").textContent;
    const state = page.querySelector("#state .badge")?.textContent ?? "";
    if (byId("news").textContent !== state) byId("news").textContent = state;
    for (const fresh of all("[data-live]", page)) {
      if (rendered.get(fresh.id) === fresh.outerHTML || !byId(fresh.id)) continue;
      rendered.set(fresh.id, fresh.outerHTML);
      replace(byId(fresh.id), fresh);
    }
    for (const fresh of all("[data-version]", page)) {
      const old = byId(fresh.id);
      if (old.dataset.version === fresh.dataset.version) continue;
      if (byId("moved") && (old.querySelector(".staged, .revealed") || old.contains(document.activeElement))) byId("moved").hidden = false;
      else old.replaceWith(fresh), mark();
    }
  }
}

function searchAsYouType(form) {
  let latest = 0;
  form.addEventListener("input", async () => {
    const mine = ++latest;
    await pause(150);
    if (mine !== latest) return;
    const address = form.action + "?" + new URLSearchParams(new FormData(form));
    const fresh = (await fetchPage(address).catch(() => null))?.page.getElementById(form.dataset.asYouType);
    if (mine !== latest) return;
    warn(fresh ? "" : "Amend is not answering, so these are not the results of that search.");
    if (!fresh) return;
    replace(byId(fresh.id), fresh);
    history.replaceState(history.state, "", address);
  });
}

// A form with data-kept is saved on the server as it is typed, one save at a time.
let unsaved = null;
let saving = null;

async function keepSaving() {
  while (unsaved) {
    await pause(300);
    const form = unsaved;
    if (!form) break;
    unsaved = null;
    const body = new URLSearchParams([...new FormData(form), ["do", "save"]]);
    const reply = await fetch(form.getAttribute("action"), { method: "POST", body, redirect: "manual", signal: AbortSignal.timeout(10000) }).catch(() => null);
    byId("unsaved").hidden = !!reply?.ok;
    if (!reply?.ok) {
      unsaved ??= form;
      break;
    }
    const address = await reply.text();
    if (address) history.replaceState(history.state, "", address);
  }
  saving = null;
}

// What has been ticked in a list is kept with the page's entry in the browser's history.
const choices = ".choice [type=checkbox], [name=prune]";
const choiceName = (box) => [box.form.id, box.name, box.value].join();
const restoreChoices = () => all(choices).forEach((box) => (box.checked = history.state?.[choiceName(box)] ?? box.checked));

const touched = (field) => (field.type === "checkbox" ? field.checked : field.value !== (field.dataset.was ?? ""));

// Marks what is staged, and shows the fields that each probe's kind of check has.
function mark() {
  const staged = all("[data-edit]").filter((edit) => edit.classList.toggle("staged", all(controls, edit).some(touched))).length;
  const status = byId("staged");
  if (status) status.textContent = (staged ? `${staged} ${staged === 1 ? "edit" : "edits"} staged.` : "Edit in place, then review.") + " Nothing is written until you apply.";
  for (const check of all("[data-check]")) {
    for (const label of all("[data-for]", check.closest("details"))) {
      label.hidden = label.dataset.for !== "" && !label.dataset.for.split(" ").includes(check.value);
    }
  }
}

// Keeps one empty row to add a variable or a secret in.
function addRow(row) {
  const name = row.querySelector("input").name;
  if (row.nextElementSibling?.querySelector("input")?.name === name) return;
  const next = row.cloneNode(true);
  all(controls, next).forEach((field) => ((field.value = field.dataset.was ?? ""), field.removeAttribute("aria-invalid")));
  all(".fault", next).forEach((fault) => fault.remove());
  row.after(next);
}

async function explain(probe) {
  const query = () => String(new URLSearchParams([["probe", probe.dataset.probe], ...all("[inputmode=numeric]", probe).map((n) => [n.dataset.part, n.value])]));
  const asked = query();
  const reply = await fetch("/probe-meaning?" + asked).catch(() => null);
  const text = reply?.ok && !reply.redirected ? await reply.text() : "";
  if (asked === query()) probe.querySelector(".meaning").textContent = text;
}

async function reveal(form, button) {
  const { page } = await fetchPage(form.action, { method: "POST", body: new URLSearchParams(new FormData(form, button)) }).catch(() => ({}));
  const value = page?.getElementById("revealed");
  const shown = Object.assign(document.createElement("span"), { className: value ? "revealed" : "fault", tabIndex: -1 });
  button.parentElement.querySelector(".fault[tabindex]")?.remove();
  if (value) {
    shown.append(...value.childNodes);
    button.replaceWith(shown);
  } else {
    shown.textContent = page?.querySelector("main .notice, main h1")?.textContent ?? "Amend is not answering, so nothing was revealed.";
    button.after(shown);
  }
  shown.focus();
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(choices)) {
    history.replaceState({ ...history.state, [choiceName(target)]: target.checked }, "");
    restoreChoices(); // a target can be listed twice
  }
  if (target.closest(".new")) addRow(target.closest(".new"));
  if (target.inputMode === "numeric") explain(target.closest("[data-probe]"));
  if (!target.closest("[data-kept]")) return;
  mark();
  unsaved = target.form;
  saving ??= keepSaving();
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.id.startsWith("reveal")) {
    event.preventDefault();
    return reveal(form, submitter);
  }
  if (unsaved === form) unsaved = null;
  if (!saving) return;
  event.preventDefault(); // or an older save could land after it
  await saving;
  if (unsaved === form) unsaved = null;
  form.requestSubmit(submitter);
});

// A browser sends a half-typed date as none, so it must refuse the form, and can say why only at a field that is in view.
addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
addEventListener("beforeunload", (event) => (unsaved || saving) && event.preventDefault());
addEventListener("pageshow", (event) => event.persisted && location.reload());
// A reload or a return then asks for the page, and does not send its form again.
if ("posted" in document.body.dataset) history.replaceState(history.state, "", location.href);
if (document.querySelector("[data-live]")) follow();
all("[data-as-you-type]").forEach(searchAsYouType);
restoreChoices();
mark();
