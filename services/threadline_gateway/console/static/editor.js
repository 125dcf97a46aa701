// The form of an agent's definition: Ctrl+Enter sends it, and leaving it with changes asks first.
const form = document.getElementById("editor");
const { definition } = form.elements;

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

// A form that was accepted is left for its agent's page. One that was refused shows why, and has changes still.
let wasSent = false;
form.addEventListener("submit", () => (wasSent = true));
form.addEventListener("input", () => (wasSent = false));
addEventListener("beforeunload", (event) => {
  const isSaved = wasSent && !form.querySelector("[data-said]");
  if (!isSaved && definition.value !== definition.defaultValue) event.preventDefault();
});
