// The dashboard and the projector view. The server renders and escapes all of their HTML.
const PAGE_SIZE = 50;
const REQUEST_TIMEOUT_MS = 15000;
const main = document.querySelector("main");
const getElement = id => document.getElementById(id);
const renderedHtml = new WeakMap();

// An unchanged element is not modified, so that it keeps its focus and text selection.
function setHtml(element, html) {
  if (renderedHtml.get(element) === html) return;
  const focusedButton = element.contains(document.activeElement) && document.activeElement.dataset;
  renderedHtml.set(element, html);
  element.innerHTML = html;
  if (focusedButton?.learner) {
    element.querySelector(`[data-learner="${focusedButton.learner}"]`)?.focus({preventScroll: true});
  }
}

function setConnectionStatus(text, className) {
  const element = getElement("connection");
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
}

async function sendRequest(path, parameters, method = "GET") {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, {
    method,
    headers: {"X-Requested-With": "fetch"},
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  if (!response.ok) throw Object.assign(new Error(response.statusText), {status: response.status});
  return response.json();
}

function formatDuration(seconds) {
  if (seconds < 60) return `${Math.max(0, Math.floor(seconds))} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function createDashboard() {
  const rowsById = new Map();
  const compareNames = new Intl.Collator(undefined, {numeric: true}).compare;
  let cursor = {};
  let serverTime = 0;
  let pageIndex = 0;

  function renderRows() {
    const filter = getElement("filter").value.trim().toLowerCase();
    const rows = [...rowsById.values()].filter(row => row.name.toLowerCase().includes(filter));
    rows.sort((first, second) => compareNames(first.name, second.name));
    pageIndex = Math.max(0, Math.min(pageIndex, Math.ceil(rows.length / PAGE_SIZE) - 1));
    const startIndex = pageIndex * PAGE_SIZE;
    const visibleRows = rows.slice(startIndex, startIndex + PAGE_SIZE);
    const body = getElement("rows");
    while (body.rows.length > visibleRows.length) body.deleteRow(-1);
    visibleRows.forEach((row, index) => setHtml(body.rows[index] ?? body.insertRow(), row.html));
    const isPaged = rows.length > PAGE_SIZE;
    const endIndex = startIndex + visibleRows.length;
    getElement("range").textContent = isPaged ? `${startIndex + 1} to ${endIndex} of ${rows.length}` : "";
    getElement("previous").hidden = getElement("next").hidden = !isPaged;
    for (const element of document.querySelectorAll("time")) {
      const text = formatDuration(serverTime - element.dataset.since);
      if (element.textContent !== text) element.textContent = text;
    }
  }

  getElement("filter").oninput = () => { pageIndex = 0; renderRows(); };
  getElement("previous").onclick = () => { pageIndex -= 1; renderRows(); };
  getElement("next").onclick = () => { pageIndex += 1; renderRows(); };
  main.onclick = event => {
    const {action, learner, confirm: question} = event.target.dataset;
    if (!action || (question && !confirm(question))) return;
    sendRequest(action, {learner}, "POST").catch(() => alert("The server did not save the change."));
  };
  return {
    getParameters: () => cursor,
    applyUpdate(update) {
      if (update.layout !== cursor.layout) rowsById.clear();
      for (const row of update.rows) rowsById.set(row.id, row);
      cursor = {layout: update.layout, revision: update.revision};
      serverTime = update.now;
      renderRows();
    },
  };
}

function createProjector() {
  let displayedQuestion = "";
  // A revealed question stays on screen, so that a late vote does not reveal another one.
  let revealedQuestion = "";
  function setRevealedQuestion(question) {
    revealedQuestion = question;
    getElement("reveal").setAttribute("aria-pressed", Boolean(question));
  }
  getElement("question").onchange = () => setRevealedQuestion("");
  getElement("reveal").onclick = () => {
    setRevealedQuestion(revealedQuestion ? "" : getElement("question").value || displayedQuestion);
  };
  return {
    getParameters: () => ({
      question: revealedQuestion || getElement("question").value,
      revealed: Boolean(revealedQuestion),
    }),
    applyUpdate(update) { displayedQuestion = update.question; },
  };
}

async function pollServer(page) {
  try {
    const update = await sendRequest(`${main.dataset.page}.json`, page.getParameters());
    for (const [id, html] of Object.entries(update.sections)) setHtml(getElement(id), html);
    page.applyUpdate(update);
    setConnectionStatus("Connected", "passed");
  } catch (error) {
    setConnectionStatus(error.status === 403 ? "Logged out: reload the page" : "Reconnecting", "failed");
  }
  setTimeout(pollServer, main.dataset.pollSeconds * 1000, page);
}

pollServer(main.dataset.page === "dashboard" ? createDashboard() : createProjector());
