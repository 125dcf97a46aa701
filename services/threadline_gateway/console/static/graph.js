// A graph that is wider than the screen opens at its first node.
const canvas = document.getElementById("canvas");
if (canvas) {
  const first = canvas.querySelector(".node").getBoundingClientRect();
  const frame = canvas.getBoundingClientRect();
  canvas.scrollLeft = first.left + first.width / 2 - frame.left - frame.width / 2;
}
