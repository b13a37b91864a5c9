// Every page works without this. It writes nothing as markup but what the server has rendered.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function fetchPage(address, options) {
  const reply = await fetch(address, options);
  return { reply, page: new DOMParser().parseFromString(await reply.text(), "text/html") };
}

// Replaces each live part that the server now renders differently, until none is live.
async function follow() {
  const rendered = new Map(all("[data-live]").map((part) => [part.id, part.outerHTML]));
  const announcer = Object.assign(document.createElement("p"), { className: "unseen", role: "status" });
  document.body.append(announcer);
  while (document.querySelector('[data-live="true"]')) {
    await pause(700);
    if (document.hidden) continue;
    const { reply, page } = await fetchPage(location.href).catch(() => ({}));
    if (reply?.redirected) return location.reload();
    announcer.className = reply?.ok ? "unseen" : "notice bad offline";
    const news = reply?.ok ? page.getElementById("state")?.textContent : "Amend is not answering, so this may be out of date.";
    if (announcer.textContent !== (news ?? "")) announcer.textContent = news;
    for (const fresh of reply?.ok ? all("[data-live]", page) : []) {
      if (rendered.get(fresh.id) === fresh.outerHTML) continue;
      rendered.set(fresh.id, fresh.outerHTML);
      const old = document.getElementById(fresh.id);
      const focused = old.contains(document.activeElement) && document.activeElement.outerHTML;
      const note = old.querySelector("[name=reason]")?.value;
      old.replaceWith(fresh);
      all("[name=reason]", fresh).forEach((input) => (input.value = note ?? ""));
      all("a, button, input, summary", fresh).find((element) => element.outerHTML === focused)?.focus({ preventScroll: true });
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
    const fresh = (await fetchPage(address)).page.getElementById(form.dataset.asYouType);
    if (mine !== latest || !fresh) return;
    document.getElementById(fresh.id).replaceWith(fresh);
    history.replaceState(null, "", address);
  });
}

const touched = (field) => (field.type === "checkbox" ? field.checked : field.value !== (field.dataset.was ?? ""));

// Marks what is staged, and keeps one empty row to add a variable in.
function stage(editor) {
  const status = document.getElementById("staged");
  const idle = status.textContent;
  let staged = 0;
  const mark = () => {
    staged = all("[data-edit]", editor).filter((edit) =>
      edit.classList.toggle("staged", all("input:not([type=hidden]), textarea, select", edit).some(touched))).length;
    status.textContent = staged ? `${staged} ${staged === 1 ? "edit" : "edits"} staged. Nothing is written until you apply.` : idle;
    for (const check of all("[data-check]", editor)) {
      for (const label of all("[data-for]", check.closest("details"))) {
        label.hidden = label.dataset.for !== "" && !label.dataset.for.split(" ").includes(check.value);
      }
    }
  };
  editor.addEventListener("input", ({ target }) => {
    const row = target.closest(".new");
    if (row && !row.nextElementSibling.matches(".new")) {
      const next = row.cloneNode(true);
      all("input, textarea, select", next).forEach((field) => (field.value = field.dataset.was ?? ""));
      row.after(next);
    }
    if (target.type === "number") explain(target.closest("[data-probe]"));
    mark();
  });
  editor.addEventListener("submit", () => (staged = 0));
  addEventListener("beforeunload", (event) => staged && event.preventDefault());
  addEventListener("pageshow", mark);
  mark();
}

async function explain(probe) {
  if (!probe.querySelector("[type=number]")) return; // a site's has no timings
  const query = () => String(new URLSearchParams([["probe", probe.dataset.probe], ...all("[type=number]", probe).map((n) => [n.dataset.part, n.value])]));
  const asked = query();
  const reply = await fetch("/probe-meaning?" + asked);
  const text = await reply.text();
  if (reply.ok && !reply.redirected && asked === query()) probe.querySelector(".meaning").textContent = text;
}

async function reveal(event) {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  const { page } = await fetchPage(form.action, { method: "POST", body: new URLSearchParams(new FormData(form, button)) });
  const shown = Object.assign(document.createElement("code"), { className: "revealed", tabIndex: -1 });
  shown.textContent = (page.querySelector("#revealed, .notice") ?? page.querySelector("h1")).textContent;
  button.replaceWith(shown);
  shown.focus();
}

if (document.querySelector('[data-live="true"]')) follow();
if (document.getElementById("staged")) stage(document.getElementById("editor"));
all("[data-as-you-type]").forEach(searchAsYouType);
document.getElementById("reveal")?.addEventListener("submit", reveal);
