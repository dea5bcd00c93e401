// Adds the keyboard and screen reader support that ipywidgets lacks, and disables a panel after a
// kernel restart or shutdown. Panels also work without it.
const DISCONNECTED_MESSAGE = "This panel is disabled, because its kernel was restarted or shut down. "
  + "Run the notebook's cells from the top, including this one, to use it again.";
const DISCONNECTED_CLASS = "jupyter-widgets-disconnected";
const ACCORDION_HEADER_SELECTOR = ".jupyter-widget-Collapse-header";
const ARROW_KEY_OFFSETS = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 };

function setAriaAttributes(panel) {
  for (const slider of panel.querySelectorAll(".widget-slider")) {
    const label = slider.querySelector("label").textContent;
    slider.querySelector(".noUi-handle")?.setAttribute("aria-label", label);
    const readout = slider.querySelector(".widget-readout");
    readout.role = "textbox";
    readout.ariaLabel = `${label}, as a number`;
  }
  for (const header of panel.querySelectorAll(ACCORDION_HEADER_SELECTOR)) {
    header.tabIndex = 0;
    header.role = "button";
    header.ariaExpanded = header.matches(".jupyter-widget-Collapse-open > *");
  }
  for (const toggleButton of panel.querySelectorAll(".widget-toggle-button")) {
    toggleButton.ariaPressed = toggleButton.matches(".mod-active");
  }
  for (const radioGroup of panel.querySelectorAll(".widget-radio:has(input:not([name]))")) {
    const groupName = `mcp-${Math.random()}`;
    radioGroup.role = "radiogroup";
    radioGroup.ariaLabel = radioGroup.previousElementSibling?.textContent;
    for (const radio of radioGroup.querySelectorAll("input")) radio.name = groupName;
  }
}

// After a kernel restart, ipywidgets adds a class to each widget but leaves its controls enabled.
// HTML outputs, such as a stepper, need no kernel and stay enabled.
function disableDisconnectedPanel(panel) {
  if (!panel.classList.contains(DISCONNECTED_CLASS)) return;
  for (const control of panel.querySelectorAll(":is(button, input, select, textarea):enabled")) {
    if (!control.closest(".widget-output")) control.disabled = true;
  }
  for (const slider of panel.querySelectorAll(".widget-slider")) slider.inert = true;
  // The kernel renders some accordions only when they are opened.
  for (const header of panel.querySelectorAll(ACCORDION_HEADER_SELECTOR)) {
    header.inert = !header.nextElementSibling.textContent.trim();
  }
  const isNested = panel.parentElement?.closest(".mcp-panel");
  if (isNested || panel.querySelector(":scope > .mcp-disconnected-notice")) return;
  const notice = document.createElement("div");
  notice.className = "mcp-disconnected-notice";
  notice.role = "status";
  notice.textContent = DISCONNECTED_MESSAGE;
  panel.prepend(notice);
}

// ipywidgets does not detect a kernel shutdown, and an output has no access to JupyterLab's API. The
// kernel name in the toolbar changes when a notebook's kernel shuts down, in every display language.
function observeKernelName(notebook) {
  const kernelLabel = notebook?.querySelector(".jp-KernelName");
  if (!kernelLabel || kernelLabel.mcpObserver) return;
  let previousName = kernelLabel.textContent;
  kernelLabel.mcpObserver = new MutationObserver(() => {
    if (kernelLabel.textContent === previousName) return;
    previousName = kernelLabel.textContent;
    for (const panel of notebook.querySelectorAll(".mcp-panel")) panel.classList.add(DISCONNECTED_CLASS);
  });
  kernelLabel.mcpObserver.observe(kernelLabel, { subtree: true, childList: true, characterData: true });
}

function handleKeyDown(event) {
  const { target, key } = event;
  const offset = ARROW_KEY_OFFSETS[key];
  const isActivationKey = key === "Enter" || key === " ";
  if (isActivationKey && target.matches(`${ACCORDION_HEADER_SELECTOR}, [type=radio]`)) {
    event.preventDefault();
    target.click();
  } else if (target.type === "radio" && offset) {
    // Move only the focus. By default an arrow key also selects the option, and a quiz would
    // record that as the first answer.
    const radios = [...target.closest(".widget-radio").querySelectorAll("input")];
    event.preventDefault();
    radios.at((radios.indexOf(target) + offset) % radios.length).focus();
  }
}

function isFocusable(element) {
  return !element.disabled && element.getClientRects().length > 0;
}

// Returns a function to call after each DOM change. If the focused control was disabled, hidden or
// removed, it focuses the nearest container and sets `data-focus-fallback` on it, so that Tab continues
// from there. It never focuses another button, which a repeated Enter would activate.
function createFocusRestorer(panel) {
  let lastControl;
  let containers;
  panel.addEventListener("focusin", event => {
    if (event.target.matches("[data-focus-fallback]")) return;
    lastControl = event.target;
    containers = event.composedPath().filter(node => node.matches?.(".widget-box") && panel.contains(node));
  });
  panel.addEventListener("focusout", ({ target, relatedTarget }) => {
    if (relatedTarget && !panel.contains(relatedTarget)) lastControl = null;
    if (target.matches("[data-focus-fallback]")) {
      target.removeAttribute("data-focus-fallback");
      target.removeAttribute("tabindex");
    }
  });
  return () => {
    if (!lastControl) return;
    const { activeElement } = document;
    if (isFocusable(lastControl)) {
      if (containers.includes(activeElement)) lastControl.focus({ preventScroll: true });
      return;
    }
    if (activeElement !== document.body && activeElement !== lastControl) return;
    const container = containers.find(isFocusable);
    if (!container) return;
    container.tabIndex = -1;
    container.toggleAttribute("data-focus-fallback", true);
    container.focus({ preventScroll: true });
  };
}

const panel = document.currentScript?.closest(".widget-vbox");
if (panel && !panel.onkeydown) {
  const restoreFocus = createFocusRestorer(panel);
  panel.onkeydown = event => {
    if (interceptKeyEvent(event, panel)) handleKeyDown(event);
  };
  const observer = new MutationObserver(() => {
    setAriaAttributes(panel);
    disableDisconnectedPanel(panel);
    restoreFocus();
  });
  observer.observe(panel, { subtree: true, childList: true, attributeFilter: ["class", "disabled", "style"] });
  observeKernelName(panel.closest(".jp-NotebookPanel"));
  setAriaAttributes(panel);
  disableDisconnectedPanel(panel);
}
