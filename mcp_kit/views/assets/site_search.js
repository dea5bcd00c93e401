// Adds an excerpt to each of Sphinx's search results. Sphinx would fetch the pages for this, which
// a file: URL does not allow, so the search page loads their text as a script.
const EXCERPT_LENGTH = 220;
const EXCERPT_CONTEXT_LENGTH = 70;

function appendExcerpt(resultItem, passages, terms) {
  const link = resultItem.querySelector("a");
  const scorePassage = ([anchor, , text]) => {
    if (link.hash && decodeURIComponent(link.hash.slice(1)) !== anchor) return -1;
    const lowercaseText = text.toLowerCase();
    const phraseIndex = lowercaseText.indexOf(terms.join(" "));
    const phraseScore = phraseIndex < 0 ? 0 : phraseIndex ? 1 : 2;
    return phraseScore + terms.filter(term => lowercaseText.includes(term)).length;
  };
  const [anchor, title, text] = passages.reduce(
    (best, passage) => scorePassage(passage) > scorePassage(best) ? passage : best);
  const matchIndex = terms.map(term => text.toLowerCase().indexOf(term)).find(index => index >= 0) ?? 0;
  const startIndex = text.lastIndexOf(" ", Math.max(0, matchIndex - EXCERPT_CONTEXT_LENGTH)) + 1;
  const endIndex = startIndex + EXCERPT_LENGTH;
  const excerpt = document.createElement("p");
  excerpt.className = "context";
  excerpt.textContent = (startIndex ? "… " : "") + text.slice(startIndex, endIndex) + (endIndex < text.length ? "…" : "");
  if (!link.hash) {
    link.hash = anchor;
    if (!link.textContent.includes(title)) link.append(` > ${title}`);
  }
  resultItem.append(excerpt);
  // Sphinx gives the same score to every page that has the terms. Break such ties by relevance.
  const bestScore = scorePassage([anchor, title, text]);
  const matchCount = passages.filter(passage => scorePassage(passage) >= terms.length).length;
  resultItem.dataset.rank = link.dataset.score * 1e6 + bestScore * 1e3 + matchCount;
  const lowerItem = [...resultItem.parentElement.children].find(item => item.dataset.rank - resultItem.dataset.rank < 0);
  lowerItem?.before(resultItem);
}

// search_passages.js calls this function.
function showSearchExcerpts(passagesByPage) {
  const query = new URLSearchParams(location.search).get("q") ?? "";
  const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
  const results = document.getElementById("search-results");
  const appendMissingExcerpts = () => {
    for (const resultItem of results.querySelectorAll("li:not(:has(.context))")) {
      const passages = passagesByPage[resultItem.querySelector("a").getAttribute("href").split("#")[0]];
      if (passages?.length) appendExcerpt(resultItem, passages, terms);
    }
  };
  new MutationObserver(appendMissingExcerpts).observe(results, { childList: true, subtree: true });
  appendMissingExcerpts();
}

if (document.getElementById("search-results")) {
  document.head.append(Object.assign(document.createElement("script"), { src: "_static/search_passages.js" }));
}
