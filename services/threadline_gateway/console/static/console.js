// What every page gets, by attribute:
//   id="…" data-refresh="5"   the element is brought up to date every 5 seconds
//   <form data-in-place>      an error shows in the form, and nothing typed is lost
//   data-confirm="Sure?"      on a form or its button, asks first
//   data-submit               on a field, submits its form when it changes
//   data-enter-sends          on a text area, Enter submits its form and Shift+Enter breaks the line
//   data-row                  on a link or a card, `j` and `k` stop there
import { load, refresh } from "./live.js";

const all = (selector) => [...document.querySelectorAll(selector)];

const refreshed = new WeakMap();
async function tick() {
  const now = performance.now();
  const due = all("[data-refresh]").filter((part) => {
    if (!refreshed.has(part)) refreshed.set(part, now);
    return !document.hidden && now - refreshed.get(part) >= part.dataset.refresh * 1000;
  });
  if (due.length) await refresh(due);
  for (const part of due) refreshed.set(part, performance.now());
  setTimeout(tick, 250);
}
tick();

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const question = submitter?.dataset.confirm ?? form.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  if (!form.hasAttribute("data-in-place")) return;
  event.preventDefault();
  if (form.getAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  form.querySelector("[data-said]")?.remove();
  try {
    const body = new URLSearchParams(new FormData(form, submitter));
    const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    const { page, response } = await load(action, { method: "POST", body });
    if (response.redirected) return location.assign(response.url);
    form.dispatchEvent(new CustomEvent("sent", { bubbles: true, detail: { body, page } }));
    const parts = all("[data-refresh]");
    if (parts.length) await refresh(parts);
  } catch (error) {
    const said = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
    said.dataset.said = "";
    said.textContent = error.message;
    form.append(said);
  } finally {
    form.removeAttribute("aria-busy");
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
});

document.addEventListener("pointerover", ({ target }) => {
  if (target.matches("time")) target.title = new Date(target.dateTime).toLocaleString();
});

document.getElementById("switch-theme")?.addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  document.cookie = `threadline_theme=${dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

const showKeys = () => document.getElementById("keys")?.showModal();
document.getElementById("show-keys")?.addEventListener("click", showKeys);

function moveByRow(step) {
  const rows = all("[data-row]");
  const here = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(here + step, 0)]?.focus();
}

let lastKey;
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.target.matches("[data-enter-sends]")) {
    event.preventDefault();
    event.target.form.querySelector("button").click();
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=range]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const actions = {
    "/": () => document.querySelector("input[type=search], textarea[data-message]")?.focus(),
    "?": showKeys,
    j: () => moveByRow(1),
    k: () => moveByRow(-1),
  };
  const link = lastKey === "g" && all("nav [data-key]").find((each) => each.dataset.key === event.key);
  const action = link ? () => link.click() : actions[event.key];
  lastKey = event.key;
  if (action) {
    event.preventDefault();
    action();
  }
});
