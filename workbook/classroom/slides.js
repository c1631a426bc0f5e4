// Deal the page's blocks onto slides of 1280 x 720. The browser does it, as only it knows their heights.
const ROOM = 650;
const main = document.querySelector("main");
const slides = [];
let current = 0;

function addSlide() {
  slides.push(main.appendChild(document.createElement("section")));
  return slides.at(-1).appendChild(document.createElement("div"));
}

function deal() {
  let content;
  for (const block of [...main.children]) {
    if (!content || block.classList.contains("starts-slide")) content = addSlide();
    content.append(block);
    // A little too much is shrunk, which keeps a picture with the line that draws it.
    if (content.offsetHeight > 1.15 * ROOM && content.children.length > 1) {
      content = addSlide();
      content.append(block);
    }
  }
  slides.forEach((slide, index) => {
    const content = slide.firstChild;
    for (let zoom = 1; content.getBoundingClientRect().height > ROOM && zoom > 0.2; zoom -= 0.03)
      content.style.zoom = zoom;
    slide.appendChild(document.createElement("footer")).textContent = `← ${index + 1} / ${slides.length} →`;
  });
}

function show(index) {
  current = Math.max(0, Math.min(slides.length - 1, index));
  slides.forEach((slide, other) => slide.classList.toggle("hidden", other !== current));
  main.style.zoom = Math.min(innerWidth / 1280, innerHeight / 720);
  history.replaceState(null, "", `#${current + 1}`);
}

addEventListener("load", () => {
  deal();
  const showFromAddress = () => show((parseInt(location.hash.slice(1)) || 1) - 1);
  showFromAddress();
  addEventListener("hashchange", showFromAddress);
  addEventListener("resize", () => show(current));
  addEventListener("keydown", (event) => {
    const steps = { ArrowRight: 1, PageDown: 1, " ": 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity };
    if (!(event.key in steps) || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(current + steps[event.key]);
  });
  addEventListener("click", (event) => {
    if (event.target.closest("a, summary") || String(getSelection())) return;
    show(current + (event.clientX < innerWidth / 4 ? -1 : 1));
  });
});
