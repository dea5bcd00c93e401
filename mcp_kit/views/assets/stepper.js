// The stepper's custom element. stepper.html defines ELEMENT_NAME and STYLE_SHEET.
// Text from a trace is inserted only as text nodes. Only LAYOUT_HTML is parsed as HTML.
const ROW_HEIGHT_PIXELS = 36;
const VISIBLE_ROW_COUNT = 9;
const PLAYBACK_INTERVAL_MS = 1800;
const MAX_JSON_LINES = 600;
const MAX_INLINE_CHARACTERS = 48;
const MAX_UNWRAPPED_CHARACTERS = 23;
const ERROR_COLOR = "#df4545";
const JSON_TOKEN_PATTERN = /"(?:[^"\\]|\\.)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const MCP_HEADER_PATTERN = /^(mcp-|authorization|www-authenticate|location|origin|content-type)/;
const LAYOUT_HTML = `<div class="frame"><div class="toolbar">
  <button class="back">‹ Back</button><button class="next">Next ›</button><button class="play">Play</button>
  <span class="count"></span><input type="search" placeholder="Search" aria-label="Search the events">
  <select aria-label="Kind of event"><option value="">All events<option value="request">Requests
  <option value="reply">Replies<option value="notification">Notifications<option value="failed">Failures
  <option value="marks">Findings<option value="other">Logs and other</select></div>
  <div class="overview"><div><div class="lanes"></div>
  <div class="rows" role="listbox" tabindex="0" aria-label="Events. Use the arrow keys."><div class="row-container"></div></div></div>
  <div class="explanation" aria-live="polite"></div></div>
  <div class="body" tabindex="0" role="group" aria-label="Text of the event"></div></div>`;

// Falsy children are skipped.
function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function setStyle(element, cssText) {
  element.style.cssText = cssText;
  return element;
}

// Inserts <wbr> after each slash, so that a long name wraps there instead of inside a word.
function insertWordBreaks(text) {
  return text.split(/(?<=\/)/).flatMap((segment, index) => index ? [createElement("wbr", ""), segment] : segment);
}

function createLink(url, text) {
  return Object.assign(createElement("a", "", text), { href: url, target: "_blank", rel: "noopener" });
}

// Returns one element for each line of indented JSON. `fieldDescriptions` lists [path, description]
// pairs. This works on tokens, because JSON.parse would convert 1.50 to 1.5 and round large ids.
function renderJsonLines(text, fieldDescriptions) {
  const tokens = text.match(JSON_TOKEN_PATTERN);
  const lines = [];
  const pathStack = [];
  const pendingDescriptions = new Map(fieldDescriptions);
  let codeElement;
  let path = "";
  let inlineEndIndex = -1;

  // Returns the index of the closing bracket if the array or object fits on one line, or else -1.
  // It fits if it is short, has no nested container and has no field with a description.
  const findInlineEnd = openIndex => {
    const lookahead = tokens.slice(openIndex + 1, openIndex + 20);
    const bracketIndex = lookahead.findIndex(token => /^[{}[\]]$/.test(token));
    if (bracketIndex < 0 || !"}]".includes(lookahead[bracketIndex])) return -1;
    const lineLength = codeElement.textContent.length + lookahead.slice(0, bracketIndex).join("").length;
    if (lineLength > MAX_INLINE_CHARACTERS) return -1;
    const pathPrefix = path ? `${path}.` : "";
    const hasDescription = [...pendingDescriptions.keys()].some(key => key.startsWith(pathPrefix));
    return hasDescription ? -1 : openIndex + 1 + bracketIndex;
  };
  const startLine = () => {
    codeElement = createElement("code", "");
    lines.push(setStyle(createElement("div", "line full-width", codeElement), `--depth:${pathStack.length}`));
  };

  startLine();
  for (const [index, token] of tokens.entries()) {
    const nextToken = tokens[index + 1];
    if (lines.length > MAX_JSON_LINES) return [...lines, createElement("pre", "", "… (the rest is not shown)")];
    if (token === "{" || token === "[") {
      codeElement.append(token);
      if (token === "[") path += "[]";
      pathStack.push(path);
      const isEmpty = nextToken === "}" || nextToken === "]";
      inlineEndIndex = isEmpty ? index + 1 : findInlineEnd(index);
      if (inlineEndIndex < index) startLine();
    } else if (token === "}" || token === "]") {
      pathStack.pop();
      if (inlineEndIndex < index) startLine();
      codeElement.append(token);
    } else if (token === ",") {
      codeElement.append(token);
      path = pathStack.at(-1);
      if (inlineEndIndex < index) startLine();
      else codeElement.append(" ");
    } else if (token === ":") {
      codeElement.append(": ");
    } else if (nextToken === ":") {
      codeElement.append(createElement("span", "key", ...insertWordBreaks(token)));
      const parentPath = pathStack.at(-1);
      path = (parentPath ? `${parentPath}.` : "") + token.slice(1, -1);
      if (pendingDescriptions.has(path)) {
        lines.at(-1).className = "line";
        lines.at(-1).append(createElement("span", "field-description", pendingDescriptions.get(path)));
        pendingDescriptions.delete(path);
      }
    } else {
      let className = token[0] === '"' ? "string" : "literal";
      if (token.length <= MAX_UNWRAPPED_CHARACTERS) className += " nowrap";
      codeElement.append(createElement("span", className, token));
    }
  }
  return lines;
}

// Highlights the start line and the headers that are significant in MCP.
function renderHttpText(text) {
  const lines = text.split("\n").map((line, index) => {
    const isHighlighted = index === 0 || MCP_HEADER_PATTERN.test(line);
    return createElement("span", isHighlighted ? "key" : "", `${line}\n`);
  });
  return createElement("pre", "http", ...lines);
}

// Text that is not JSON is rendered verbatim. A message with field descriptions is not validated,
// because truncation may have made it invalid.
function renderMessageText(text, fieldDescriptions) {
  try {
    if (!fieldDescriptions.length) JSON.parse(text);
    return renderJsonLines(text, fieldDescriptions);
  } catch {
    return text ? [createElement("pre", "", text)] : [];
  }
}

function isEventOfKind(traceEvent, kind) {
  if (kind === "other") return traceEvent.style === "aside" || traceEvent.style === "note";
  return !kind || traceEvent[kind] || traceEvent.style === kind;
}

function hasSearchText(traceEvent, searchText) {
  return !searchText || `${traceEvent.label} ${traceEvent.http ?? ""} ${traceEvent.text}`.toLowerCase().includes(searchText);
}

// Returns the horizontal position of a lane, as an expression for CSS calc().
function formatLaneOffset(laneIndex, laneCount) {
  if (laneCount === 2) return ["64px", "100% - 38px"][laneIndex];
  return `26px + (100% - 26px) * ${(laneIndex + .5) / laneCount}`;
}

// Returns the CSS that positions an arrow between two lanes, or a note on one lane.
function formatArrowStyle(traceEvent, laneCount) {
  const left = formatLaneOffset(Math.min(traceEvent.from, traceEvent.to), laneCount);
  const right = formatLaneOffset(Math.max(traceEvent.from, traceEvent.to), laneCount);
  if (traceEvent.from !== traceEvent.to) return `left:calc(${left});right:calc(100% - (${right}))`;
  if (traceEvent.from === 0) return `max-width:60%;left:calc(${left} - 24px)`;
  if (traceEvent.from === laneCount - 1) return `max-width:60%;right:calc(100% - (${right}) - 24px)`;
  return `max-width:60%;left:calc(${left});translate:-50%`;
}

// Draws the state machine of a task. `statuses` is its history, and the last item is its current status.
function renderTaskStates(statuses) {
  const renderState = name => {
    const stateClass = name === statuses.at(-1) ? "current" : statuses.includes(name) ? "visited" : "";
    return createElement("span", `state ${name} ${stateClass}`, name);
  };
  const diagram = createElement("div", "states",
    createElement("div", "", renderState("working"), "⇅", renderState("input_required")),
    "→",
    createElement("div", "", ...["completed", "failed", "cancelled"].map(renderState)));
  diagram.setAttribute("aria-hidden", "true");
  return [diagram, createElement("p", "route", `Task status so far: ${statuses.join(" → ")}`)];
}

// `diagram` is the data from stepper.py, and `selectedIndex` is an index into `diagram.events`.
// `matchingIndexes` lists the events that pass the filter, and `rowIndex` is an index into that list.
customElements.define(ELEMENT_NAME, class extends HTMLElement {
  connectedCallback() {
    if (this.shadowRoot) return this.renderRows();
    const dataElement = this.querySelector("script");
    if (!dataElement) return addEventListener("DOMContentLoaded", () => this.connectedCallback(), { once: true });
    this.diagram = JSON.parse(dataElement.textContent);
    const { lanes, events, start } = this.diagram;
    this.attachShadow({ mode: "open" }).innerHTML = LAYOUT_HTML;
    this.shadowRoot.prepend(createElement("style", "", STYLE_SHEET));

    const container = this.findElement(".frame");
    container.classList.toggle("two-lanes", lanes.length === 2);
    container.style.setProperty("--lane-count", lanes.length);
    container.onkeydown = event => this.handleKeyDown(event);
    for (const lane of lanes) {
      const heading = createElement("div", "", createElement("b", "", lane.name));
      this.findElement(".lanes").append(setStyle(heading, `--role-color:${lane.color}`));
    }
    for (const filterControl of this.shadowRoot.querySelectorAll("input, select")) {
      filterControl.hidden = events.length <= VISIBLE_ROW_COUNT;
    }
    this.findElement(".back").onclick = () => this.moveSelection(-1);
    this.findElement(".next").onclick = () => this.moveSelection(1);
    this.findElement(".play").onclick = () => this.intervalId ? this.stopPlayback() : this.startPlayback();
    this.findElement("input").oninput = () => this.applyFilter();
    this.findElement("select").onchange = () => this.applyFilter();
    this.findElement(".rows").onscroll = () => this.renderRows();
    this.selectedIndex = start;
    this.applyFilter();
    // A notebook may attach an output before it has a size, and scrolling has no effect until then.
    new ResizeObserver(() => this.scrollToSelection()).observe(this.findElement(".rows"));
  }

  disconnectedCallback() {
    if (this.shadowRoot) this.stopPlayback();
  }

  findElement(selector) {
    return this.shadowRoot.querySelector(selector);
  }

  handleKeyDown(event) {
    const offsets = { ArrowLeft: -1, ArrowRight: 1 };
    if (event.target.matches(".rows")) Object.assign(offsets, { ArrowUp: -1, ArrowDown: 1, Home: -Infinity, End: Infinity });
    if (!interceptKeyEvent(event, this) || event.target.matches("input, select") || !(event.key in offsets)) return;
    event.preventDefault();
    this.moveSelection(offsets[event.key]);
  }

  applyFilter() {
    const searchText = this.findElement("input").value.toLowerCase();
    const kind = this.findElement("select").value;
    this.matchingIndexes = [];
    for (const [index, traceEvent] of this.diagram.events.entries()) {
      if (isEventOfKind(traceEvent, kind) && hasSearchText(traceEvent, searchText)) this.matchingIndexes.push(index);
    }
    this.findElement(".row-container").style.height = `${this.matchingIndexes.length * ROW_HEIGHT_PIXELS}px`;
    const isSelectionMatching = this.matchingIndexes.includes(this.selectedIndex);
    this.selectEvent(isSelectionMatching ? this.selectedIndex : this.matchingIndexes[0]);
  }

  moveSelection(offset) {
    this.stopPlayback();
    const rowIndex = Math.max(0, Math.min(this.matchingIndexes.length - 1, this.rowIndex + offset));
    this.selectEvent(this.matchingIndexes[rowIndex]);
  }

  // Clears the filter if it excludes the event.
  navigateToEvent(eventIndex) {
    this.stopPlayback();
    this.selectedIndex = eventIndex;
    if (!this.matchingIndexes.includes(eventIndex)) {
      this.findElement("input").value = "";
      this.findElement("select").value = "";
    }
    this.applyFilter();
    this.findElement(".rows").focus({ preventScroll: true });
  }

  isAtLastRow() {
    return this.rowIndex >= this.matchingIndexes.length - 1;
  }

  startPlayback() {
    this.selectEvent(this.matchingIndexes[this.isAtLastRow() ? 0 : this.rowIndex + 1]);
    if (this.isAtLastRow()) return;
    this.findElement(".play").textContent = "Pause";
    this.intervalId = setInterval(() => {
      this.selectEvent(this.matchingIndexes[this.rowIndex + 1]);
      if (this.isAtLastRow()) this.stopPlayback();
    }, PLAYBACK_INTERVAL_MS);
  }

  stopPlayback() {
    clearInterval(this.intervalId);
    this.intervalId = null;
    this.findElement(".play").textContent = "Play";
  }

  selectEvent(eventIndex) {
    const hasMatches = this.matchingIndexes.length > 0;
    this.selectedIndex = eventIndex;
    this.rowIndex = this.matchingIndexes.indexOf(eventIndex);
    this.findElement(".back").ariaDisabled = this.rowIndex <= 0;
    this.findElement(".next").ariaDisabled = this.isAtLastRow();
    this.findElement(".count").textContent = this.formatCounter();
    this.findElement(".explanation").hidden = !hasMatches;
    this.findElement(".body").hidden = !hasMatches;
    if (hasMatches) this.renderDetails(this.diagram.events[eventIndex]);
    this.firstRenderedRowIndex = null;
    this.scrollToSelection();
  }

  formatCounter() {
    const eventCount = this.diagram.events.length;
    const matchCount = this.matchingIndexes.length;
    if (!eventCount) return "The trace has no events yet";
    if (!matchCount) return "No event matches";
    const counter = `Event ${this.selectedIndex + 1} of ${eventCount}`;
    return matchCount < eventCount ? `${counter} (${matchCount} match)` : counter;
  }

  // Keeps one row visible on each side of the selected row.
  scrollToSelection() {
    const listBox = this.findElement(".rows");
    const minScrollTop = (this.rowIndex + 2) * ROW_HEIGHT_PIXELS - listBox.clientHeight;
    const maxScrollTop = (this.rowIndex - 1) * ROW_HEIGHT_PIXELS;
    listBox.scrollTop = Math.min(maxScrollTop, Math.max(listBox.scrollTop, minScrollTop));
    this.renderRows();
  }

  // Renders only the rows near the viewport, so that the cost does not grow with the trace.
  renderRows() {
    const { lanes } = this.diagram;
    const listBox = this.findElement(".rows");
    const firstRowIndex = Math.max(0, Math.floor(listBox.scrollTop / ROW_HEIGHT_PIXELS) - 2);
    if (firstRowIndex === this.firstRenderedRowIndex) return;
    this.firstRenderedRowIndex = firstRowIndex;
    const lifelines = lanes.map((lane, laneIndex) => {
      const left = formatLaneOffset(laneIndex, lanes.length);
      return setStyle(createElement("div", "lifeline"), `--role-color:${lane.color};left:calc(${left})`);
    });
    const eventIndexes = this.matchingIndexes.slice(firstRowIndex, firstRowIndex + VISIBLE_ROW_COUNT + 5);
    const rows = eventIndexes.map((eventIndex, offset) => this.createRow(eventIndex, firstRowIndex + offset));
    this.findElement(".row-container").replaceChildren(...lifelines, ...rows);
    const activeRowId = eventIndexes.includes(this.selectedIndex) ? `event-${this.selectedIndex}` : "";
    listBox.setAttribute("aria-activedescendant", activeRowId);
  }

  createRow(eventIndex, rowIndex) {
    const { lanes, events } = this.diagram;
    const traceEvent = events[eventIndex];
    let icons = "";
    if (traceEvent.marks) icons += "⚑ ";
    if (traceEvent.failed) icons += "✕ ";
    if (traceEvent.original) icons += "✎ ";
    const labelText = createElement("span", "label-text", icons + traceEvent.label);
    if (traceEvent.idLabel) labelText.append(" ", createElement("small", "", traceEvent.idLabel));
    const label = createElement("span", "label", labelText);
    const direction = traceEvent.to < traceEvent.from ? "left" : "right";
    const arrow = createElement("div", `arrow ${traceEvent.style} ${direction}`, label);
    setStyle(arrow, formatArrowStyle(traceEvent, lanes.length));
    const row = createElement("div", "row", createElement("span", "number", `${eventIndex + 1}`), arrow);
    row.classList.toggle("after-selection", eventIndex > this.selectedIndex);
    row.classList.toggle("paired", traceEvent.pairedIndex === this.selectedIndex);
    row.id = `event-${eventIndex}`;
    row.role = "option";
    row.title = traceEvent.label;
    row.ariaSelected = eventIndex === this.selectedIndex;
    row.onclick = () => this.navigateToEvent(eventIndex);
    const color = traceEvent.failed ? ERROR_COLOR : lanes[traceEvent.from].color;
    return setStyle(row, `top:${rowIndex * ROW_HEIGHT_PIXELS}px;--role-color:${color}`);
  }

  createLinks(traceEvent, specUrl) {
    const links = createElement("div", "links", specUrl && createLink(specUrl, "Read the spec"));
    const pairedIndex = traceEvent.pairedIndex;
    if (pairedIndex !== null) {
      const label = pairedIndex < this.selectedIndex ? "Its request" : "Its reply";
      const button = createElement("button", "", `${label}: event ${pairedIndex + 1}`);
      button.onclick = () => this.navigateToEvent(pairedIndex);
      links.prepend(button);
    } else if (traceEvent.style === "request") {
      links.prepend(createElement("span", "route", "No reply in this trace"));
    }
    return links;
  }

  renderDetails(traceEvent) {
    const { lanes, explanations } = this.diagram;
    const [title, description, specUrl, fieldDescriptions] = explanations[traceEvent.explanationIndex];
    let route = lanes[traceEvent.from].name;
    if (traceEvent.from !== traceEvent.to) route += ` → ${lanes[traceEvent.to].name}`;
    const titleSegments = title.split(/(?<=: )/).map(segment => createElement("span", "", ...insertWordBreaks(segment)));
    const marks = (traceEvent.marks ?? []).map(mark =>
      createElement("p", `mark ${mark.severity}`, `${mark.text} `, mark.url && createLink(mark.url, "Spec")));
    const explanationPane = this.findElement(".explanation");
    // The focus would be lost if the focused element were replaced.
    if (explanationPane.contains(this.shadowRoot.activeElement)) this.findElement(".rows").focus({ preventScroll: true });
    explanationPane.replaceChildren(
      createElement("div", "route", route),
      createElement("div", "title", ...titleSegments),
      createElement("p", "", description),
      ...(traceEvent.statuses ? renderTaskStates(traceEvent.statuses) : []),
      ...marks,
      this.createLinks(traceEvent, specUrl),
    );

    const messagePane = this.findElement(".body");
    // The debugger's editor already displays the held message.
    const isInEditor = traceEvent.marks?.some(mark => mark.location === "editor");
    messagePane.replaceChildren(...(isInEditor ? [] : renderMessageText(traceEvent.text, fieldDescriptions)));
    if (traceEvent.http) messagePane.prepend(renderHttpText(traceEvent.http));
    if (traceEvent.original) messagePane.append(createElement("pre", "http", `\nEdited in transit. The original message:\n${traceEvent.original}`));
    messagePane.scrollTop = 0;
  }
});
