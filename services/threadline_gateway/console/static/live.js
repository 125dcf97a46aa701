// Bringing a part of the page up to date without disturbing whoever is reading it or typing in it.

const SETTLE_MS = 600;
let settled;

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Make `old` look like `fresh`. Children are matched by id, else by position. What the reader opened or typed stays.
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-row]") && !fresh.matches("[data-row]")) settle();
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else {
      if (child.querySelector("form")) settle();
      child.remove();
    }
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = child.id ? named.get(child.id) : next && !next.id && next.nodeName === child.nodeName && next;
    if (match) {
      // Moving the match would take the focus from it, so what stands in its way goes instead.
      while (next && next !== match && !next.id) next = drop(next);
      if (match === next) next = next.nextSibling;
      else old.insertBefore(match, next);
      morph(match, child);
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) next = next.hasAttribute?.("data-said") ? next.nextSibling : drop(next);
}

// A form has gone, and the next has slid under the pointer. A click that was meant for the first must not answer it.
function settle() {
  document.body.classList.add("settling");
  clearTimeout(settled);
  settled = setTimeout(() => document.body.classList.remove("settling"), SETTLE_MS);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// Fetch a page, and throw what its error page says if it is one. A lapsed session leads to signing in.
export async function load(address, options) {
  const response = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The gateway does not answer.");
  });
  if (new URL(response.url).pathname === "/console/sign-in") {
    location.assign(`/console/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`);
    throw new Error("Sign in again.");
  }
  const page = parse(await response.text());
  if (!response.ok) throw new Error(page.getElementById("problem")?.textContent ?? `The gateway answered ${response.status}.`);
  return { page, response };
}

export function sayOffline(text) {
  const notice = document.getElementById("offline");
  notice.textContent = text;
  notice.hidden = !text;
}

// Update each of `parts` from the element with its id in the page at its `data-source`, or else in this page.
export async function refresh(parts) {
  const sourceOf = (part) => part.dataset.source ?? location.href;
  try {
    for (const source of new Set(parts.map(sourceOf))) {
      const { page } = await load(source);
      for (const part of parts.filter((each) => sourceOf(each) === source)) {
        const fresh = page.getElementById(part.id);
        if (fresh) morph(part, fresh);
      }
    }
    sayOffline("");
  } catch (error) {
    sayOffline(`This page may be out of date. ${error.message}`);
  }
}
