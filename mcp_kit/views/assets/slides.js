// Fits each slide's content to the slide, and reveals a question's answer as a fragment.
// Content that does not fit at MIN_SCALE scrolls inside the slide.
const MIN_SCALE = 0.6;
const SCALE_STEP = 0.05;
const MAX_CODE_SIZE_PIXELS = 28;
const MIN_CODE_SIZE_PIXELS = 18.5;

function isOverflowing(element) {
  return element.scrollHeight > element.clientHeight + 1 || element.scrollWidth > element.clientWidth + 1;
}

// Short code is enlarged to the largest size at which no line wraps.
function enlargeCode(body) {
  const blocks = [...body.querySelectorAll("pre.source, pre.output")];
  if (!blocks.length || body.matches(".question-layout")) return;
  for (const block of blocks) block.style.whiteSpace = "pre";
  for (let size = MAX_CODE_SIZE_PIXELS; ; size = Math.max(size - 2, MIN_CODE_SIZE_PIXELS)) {
    body.style.setProperty("--code-size", `${size}px`);
    if (size === MIN_CODE_SIZE_PIXELS || ![body, ...blocks].some(isOverflowing)) break;
  }
  for (const block of blocks) block.style.whiteSpace = "";
}

function fitSlide(slide) {
  const body = slide.querySelector(".slide-body");
  const content = body.firstElementChild;
  content.style.zoom = 1;
  enlargeCode(body);
  for (let scale = 1 - SCALE_STEP; scale > MIN_SCALE - 0.001 && isOverflowing(body); scale -= SCALE_STEP) {
    content.style.zoom = scale.toFixed(2);
  }
}

function setAnswerVisible(fragment, isVisible) {
  if (fragment.matches(".answer-trigger")) fragment.parentElement.querySelector(".option.correct").open = isVisible;
}

// An evaluation report is legible on a slide only without its list of failures, which a click opens.
for (const details of document.querySelectorAll(".mcp-evaluation details")) details.open = false;

const fitCurrentSlide = () => fitSlide(Reveal.getCurrentSlide());
Reveal.on("ready", fitCurrentSlide);
Reveal.on("slidechanged", fitCurrentSlide);
Reveal.on("fragmentshown", event => setAnswerVisible(event.fragment, true));
Reveal.on("fragmenthidden", event => setAnswerVisible(event.fragment, false));
// An open option, another event in a stepper and a loaded image each change the content's height.
for (const eventName of ["toggle", "click", "keyup", "load"]) {
  document.addEventListener(eventName, () => Reveal.isReady() && requestAnimationFrame(fitCurrentSlide), true);
}
// A stepper consumes its key events. After a click on one of its buttons, the arrow keys
// and a presenter's remote control must still change the slide.
document.addEventListener("click", event => {
  const control = event.composedPath()[0].closest?.("button, summary, [role=listbox]");
  if (event.detail) control?.blur();
});
