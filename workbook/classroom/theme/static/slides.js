// Deal the page's blocks onto slides of 1280 x 720. The browser does it, as only it knows their heights.
const ROOM = 650;
const MOST = 1.2 * ROOM; // a little too much is shrunk to fit
const slides = [];
const steps = []; // one for each key press: a slide, and how many of its blocks show
let main;
let current = 0;

// Sphinx nests sections and cells. Slides need one flat run of blocks, where a fold waits for a key.
function blocks(parent) {
  return [...parent.childNodes].flatMap((node) => {
    if (node.matches?.("section, .cell")) {
      node.querySelector(":scope > :is(h1, h2, h3, h4, h5, h6)")?.setAttribute("id", node.id);
      return blocks(node);
    }
    if (node.matches?.("span[id]:empty")) {
      parent.querySelector(":is(h1, h2, h3, h4, h5, h6)")?.append(node); // another name for the heading
      return [];
    }
    if (node.nodeType !== Node.ELEMENT_NODE && !node.textContent.trim()) return [];
    const block = document.createElement("div");
    block.append(node);
    const kinds = { heading: "h1, h2, h3", code: ".cell_input", output: ".cell_output", waits: "details" };
    block.classList.add("block", ...Object.keys(kinds).filter((kind) => block.querySelector(kinds[kind])));
    return [block];
  });
}

function addSlide() {
  slides.push(main.appendChild(document.createElement("section")));
  slides.at(-1).className = "slide";
  return slides.at(-1).appendChild(document.createElement("div"));
}

// A paragraph stays with the list or the code below it, and code with its output.
function groups() {
  const found = [];
  let previous;
  for (const block of main.children) {
    const isIntroduced = block.matches(".code") && !previous?.matches(".code, .output, .waits");
    const follows = block.matches(".output, :has(> ul, > ol)") || isIntroduced || previous?.matches(".heading");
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
    slide.appendChild(document.createElement("footer")).innerHTML = `<a href="${document.body.dataset.page}">Page</a>
      <button value="-1" aria-label="Back">←</button>${index + 1} / ${slides.length}<button value="1" aria-label="Forward">→</button>`;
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
  const name = decodeURIComponent(location.hash.slice(1));
  const wanted = slides[name - 1] ?? document.getElementById(name)?.closest(".slide");
  show(steps.findIndex(([slide]) => slide === wanted));
}

addEventListener("load", () => {
  main = document.querySelector("main");
  main.querySelectorAll("details").forEach((fold) => (fold.open = true));
  main.replaceChildren(...blocks(main));
  deal();
  showFromAddress();
  addEventListener("hashchange", showFromAddress);
  addEventListener("resize", () => show(current));
  addEventListener("keydown", (event) => {
    const moves = { ArrowRight: 1, PageDown: 1, " ": 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    if (event.target.matches("input") && /Arrow|Home|End/.test(event.key)) return; // they move the slider
    event.preventDefault();
    show(current + moves[event.key]);
  });
  addEventListener("click", (event) => {
    if (event.target.closest("a, summary, .recorded") || String(getSelection())) return;
    show(current + Number(event.target.closest("footer button")?.value ?? (event.clientX < innerWidth / 4 ? -1 : 1)));
  });
});
