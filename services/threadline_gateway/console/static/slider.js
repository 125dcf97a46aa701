// Moves through a thread's events without loading the page afresh. One request is out at a time, for the latest place.
import { load, morph, sayOffline } from "./live.js";

const moment = document.getElementById("moment");
const form = document.getElementById("slider");
const { at } = form.elements;
let wanted, isLoading;

async function go(address) {
  wanted = address;
  if (isLoading) return;
  isLoading = true;
  for (let shown; shown !== wanted; ) {
    shown = wanted;
    try {
      morph(moment, (await load(shown)).page.getElementById("moment"));
      sayOffline("");
    } catch (error) {
      sayOffline(error.message);
    }
  }
  isLoading = false;
  history.replaceState(null, "", wanted);
}

const slide = () => go(`${form.action}?${new URLSearchParams(new FormData(form))}`);
at.addEventListener("input", slide);

moment.addEventListener("click", (event) => {
  const button = event.target.closest("[data-step]");
  const link = event.target.closest("a[data-move]");
  if (button) {
    at.stepUp(button.dataset.step);
    slide();
  } else if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    for (const [name, value] of new URL(link.href).searchParams) form.elements[name].value = value;
    slide();
  }
});
