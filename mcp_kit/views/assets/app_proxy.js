// The sandbox proxy: a frame between the notebook and an App's page. app_proxy.html defines LIMITS
// and REPORTER_HTML. The page inherits this document's content security policy, whose frame-src
// also stops the page from navigating its own frame. The limits are enforced here, so that excess
// messages are never forwarded to the notebook.
let pageFrame = null;
let hasFault = false;
let windowStartMs = 0;
let windowMessageCount = 0;

function sendToNotebook(event) {
  if (!hasFault) parent.postMessage(event, "*");
}

function reportFault(name) {
  sendToNotebook({ type: "fault", name });
  hasFault = true;
  pageFrame.remove();
}

function loadPage({ html, policy }) {
  const policyElement = document.createElement("meta");
  policyElement.httpEquiv = "Content-Security-Policy";
  policyElement.content = policy;
  document.head.append(policyElement);
  let loadCount = 0;
  pageFrame = document.createElement("iframe");
  pageFrame.title = "The App's page";
  pageFrame.setAttribute("sandbox", "allow-scripts allow-forms");
  pageFrame.srcdoc = REPORTER_HTML + html;
  pageFrame.onload = () => ++loadCount > 1 && reportFault("navigation");
  document.body.append(pageFrame);
}

function serializeMessage(value) {
  try {
    return JSON.stringify(value) ?? "undefined";
  } catch {
    return "(a value that JSON cannot represent)";
  }
}

function relayPageMessage(value) {
  if (performance.now() - windowStartMs > LIMITS.windowSeconds * 1000) {
    windowStartMs = performance.now();
    windowMessageCount = 0;
  }
  if (++windowMessageCount > LIMITS.maxMessagesPerWindow) return reportFault("flood");
  const isReport = typeof value?.mcpKitReport === "string";
  const text = isReport ? value.mcpKitReport.toWellFormed() : serializeMessage(value);
  if (text.length > LIMITS.maxMessageCharacters) return reportFault("oversized");
  sendToNotebook({ type: isReport ? "report" : "message", text });
}

addEventListener("message", ({ source, data }) => {
  if (hasFault) return;
  if (source !== parent) return source && source === pageFrame?.contentWindow && relayPageMessage(data);
  if (data.type === "heartbeat") sendToNotebook(data);
  else if (data.type === "load" && !pageFrame) loadPage(data);
  else if (data.type === "message") pageFrame?.contentWindow.postMessage(JSON.parse(data.text), "*");
});
addEventListener("securitypolicyviolation", event => event.effectiveDirective === "frame-src" && reportFault("navigation"));
sendToNotebook({ type: "ready" });
