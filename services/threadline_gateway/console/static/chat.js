// Keeps a chat up with its thread. The server draws every block, and this only puts it in its place.
import { load, morph, parse, sayOffline } from "./live.js";

const RETRY_MS = 1500;
const NEAR_THE_END = 120;

const log = document.getElementById("log");
const composer = document.getElementById("composer");
const { message, id } = composer.elements;
const root = document.documentElement;
let { after } = log.dataset;
let stream, retry;

const toTheEnd = () => scrollTo(0, root.scrollHeight);

function show(page, { onlyNew = false } = {}) {
  const wasAtTheEnd = root.scrollHeight - scrollY - innerHeight < NEAR_THE_END;
  for (const fresh of [...page.body.children]) {
    const old = document.getElementById(fresh.id);
    if (!old) log.append(fresh);
    else if (!onlyNew) morph(old, fresh);
  }
  if (wasAtTheEnd) toTheEnd();
}

// A browser opens only six connections to a host, so a tab that nobody sees gives its own back.
function follow() {
  stream?.close();
  clearTimeout(retry);
  if (document.hidden) return;
  let problem = "";
  stream = new EventSource(`${log.dataset.changes}?after=${after}`);
  stream.onmessage = ({ data }) => {
    const news = JSON.parse(data);
    sayOffline((problem = news.problem ?? ""));
    if (problem) return;
    if (news.after > after) document.getElementById("absent")?.remove();
    after = news.after;
    show(parse(news.html));
    log.dataset.live = "";
  };
  stream.onerror = async () => {
    // A stream does not say why it was refused. A page does, and leads to signing in if that is the reason.
    const wasRefused = stream.readyState === EventSource.CLOSED;
    stream.close();
    delete log.dataset.live;
    sayOffline(problem || "Reconnecting. The run goes on meanwhile.");
    retry = setTimeout(follow, RETRY_MS);
    if (wasRefused) await load(location.href).catch((error) => sayOffline(error.message));
  };
}

// The run's id stays until its text changes, so sending again after a lost reply starts no second run.
function nameTheRun() {
  id.value = `run-${[...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("")}`;
}
composer.addEventListener("input", nameTheRun);

composer.addEventListener("sent", ({ detail: { body, page } }) => {
  if (message.value.startsWith(body.get("message"))) message.value = message.value.slice(body.get("message").length);
  nameTheRun();
  show(page, { onlyNew: true });
  toTheEnd();
  message.focus();
});

document.addEventListener("visibilitychange", follow);
follow();
toTheEnd();
