// Keeps the newest turn and the question input in view, unless the user has scrolled away.
const SCROLL_TOLERANCE_PIXELS = 4;

function followNewestTurn(content) {
  const history = content.closest(".mcp-chat-history");
  const panel = history.closest(".mcp-panel");
  let isFollowing = true;
  let turnCount = 0;
  let lastScrollTop = 0;
  let lastPanelHeight = panel.offsetHeight;

  history.addEventListener("scroll", () => {
    const distanceToEnd = history.scrollHeight - history.clientHeight - history.scrollTop;
    if (distanceToEnd <= SCROLL_TOLERANCE_PIXELS) isFollowing = true;
    else if (history.scrollTop < lastScrollTop) isFollowing = false;
    lastScrollTop = history.scrollTop;
  });
  // An opened trace must stay under its header, and a decision resumes the newest turn.
  history.addEventListener("click", ({ target }) => {
    if (target.closest(".jupyter-widget-Accordion, details")) isFollowing = false;
    else if (target.closest("button")) isFollowing = true;
  }, true);

  new ResizeObserver(() => {
    const newTurnCount = content.querySelectorAll(".mcp-chat-turns > *").length;
    if (newTurnCount !== turnCount) isFollowing = true;
    turnCount = newTurnCount;
    const growth = panel.offsetHeight - lastPanelHeight;
    lastPanelHeight = panel.offsetHeight;
    if (!isFollowing) return;
    history.scrollTop = history.scrollHeight;
    const previousBottom = panel.getBoundingClientRect().bottom - growth;
    const wasInputVisible = previousBottom > 0 && previousBottom < window.innerHeight;
    if (wasInputVisible && panel.contains(document.activeElement)) {
      panel.lastElementChild.scrollIntoView({ block: "nearest" });
    }
  }).observe(content);
}

// Only this script's ancestors are certain to exist: ipywidgets renders siblings asynchronously.
const content = document.currentScript?.closest(".mcp-chat-history > *");
if (content && !content.dataset.hasObserver) {
  content.dataset.hasObserver = "true";
  followNewestTurn(content);
}
