// A recorded slider shows one of its frames. Range inputs already obey the arrow keys.
function showFrame(input) {
  const slider = input.closest(".recorded");
  const frames = [...slider.querySelectorAll("img")];
  frames.forEach((frame, index) => (frame.hidden = index !== input.valueAsNumber));
  slider.querySelector("output").textContent = frames[input.value].dataset.label;
  input.ariaValueText = frames[input.value].alt;
}

addEventListener("input", (event) => event.target.matches(".recorded input") && showFrame(event.target));
addEventListener("DOMContentLoaded", () => document.querySelectorAll(".recorded input").forEach(showFrame));

// Paper cannot be unfolded. Without its answers, though, a prediction stays a question.
addEventListener("beforeprint", () => {
  const folds = [...document.querySelectorAll("article details")];
  if (folds.some((fold) => /^\s*(Solution|Answer)/.test(fold.textContent))) folds.forEach((fold) => (fold.open = true));
});
