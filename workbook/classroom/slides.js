// Deal the page's blocks onto slides of 1280 x 720. The browser does it, as only it knows their heights.
const ROOM = 650;
const MOST = 1.2 * ROOM; // a little too much is shrunk to fit
const main = document.querySelector("main");
const slides = [];
const steps = []; // one for each key press: a slide, and how many of its blocks show
let current = 0;

function addSlide() {
  slides.push(main.appendChild(document.createElement("section")));
  return slides.at(-1).appendChild(document.createElement("div"));
}

// A paragraph stays with the code below it, and code with its output.
function groups() {
  const found = [];
  let previous;
  for (const block of main.children) {
    const follows = block.matches(".output") || (block.matches(".code") && !previous?.matches(".code, .output"));
    if (previous && follows) found.at(-1).push(block);
    else found.push([block]);
    previous = block;
  }
  return found;
}

function deal() {
  let content;
  for (const group of groups()) {
    const height = group.reduce((sum, block) => sum + block.offsetHeight, 0);
    const isFull = content?.children.length && content.offsetHeight + height > MOST;
    if (!content || isFull || group[0].matches(".heading")) content = addSlide();
    for (const block of group) {
      if (content.children.length && content.offsetHeight + block.offsetHeight > MOST) content = addSlide();
      content.append(block);
    }
  }
  slides.forEach((slide, index) => {
    const content = slide.firstChild;
    for (let zoom = 1; content.getBoundingClientRect().height > ROOM && zoom > 0.2; zoom -= 0.03)
      content.style.zoom = zoom;
    [...content.children].forEach((block, count) => count && block.matches(".waits") && steps.push([slide, count]));
    steps.push([slide, content.children.length]);
    slide.appendChild(document.createElement("footer")).textContent = `← ${index + 1} / ${slides.length} →`;
  });
}

function show(index) {
  current = Math.max(0, Math.min(steps.length - 1, index));
  const [shown, count] = steps[current];
  slides.forEach((slide) => slide.classList.toggle("hidden", slide !== shown));
  [...shown.firstChild.children].forEach((block, place) => block.classList.toggle("hidden", place >= count));
  main.style.zoom = Math.min(innerWidth / 1280, innerHeight / 720);
  history.replaceState(null, "", `#${slides.indexOf(shown) + 1}`);
}

function showFromAddress() {
  show(steps.findIndex(([slide]) => slide === slides[location.hash.slice(1) - 1]));
}

addEventListener("load", () => {
  deal();
  showFromAddress();
  addEventListener("hashchange", showFromAddress);
  addEventListener("resize", () => show(current));
  addEventListener("keydown", (event) => {
    const moves = { ArrowRight: 1, PageDown: 1, " ": 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(current + moves[event.key]);
  });
  addEventListener("click", (event) => {
    if (event.target.closest("a, summary") || String(getSelection())) return;
    show(current + (event.clientX < innerWidth / 4 ? -1 : 1));
  });
});
