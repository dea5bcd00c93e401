// The notebook side of an App's frame, as an anywidget module. It relays events between the kernel
// and the sandbox proxy (app_proxy.js) without reading the page's messages, and it removes a frame
// that stops responding. host/apps/session.py describes the events.
const HEARTBEAT_INTERVAL_MS = 1000;
const BATCH_DELAY_MS = 15;
const RESIZE_DELAY_MS = 200;
const REVEAL_DELAY_MS = 200;
const TEARDOWN_DELAY_MS = 500;

function isDarkTheme() {
  const isLight = document.body.dataset.jpThemeLight;
  return isLight ? isLight === "false" : document.body.matches(".vscode-dark");
}

function render({ model, el }) {
  const settings = model.get("settings");
  let frame = null;
  let frameId = null;
  let missedHeartbeatCount = 0;
  let lastWidth = 0;
  let resizeTimerId;
  const queuedEvents = [];

  // Each message to the kernel is costly for JupyterLab, so events are sent in batches.
  function sendToKernel(event) {
    if (!queuedEvents.length) setTimeout(() => model.send({ events: queuedEvents.splice(0) }), BATCH_DELAY_MS);
    queuedEvents.push({ ...event, frameId });
  }

  const sendToProxy = event => frame?.contentWindow?.postMessage(event, "*");
  function readWidth() {
    // A frame has no width while JupyterLab hides it, which it does during a change of theme.
    lastWidth = frame.clientWidth || lastWidth;
    return lastWidth;
  }

  const readEnvironment = () => ({
    origin: location.origin,
    isDark: isDarkTheme(),
    width: readWidth(),
    locale: navigator.language,
    timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  });

  function removeFrame(text = "") {
    frame = null;
    el.replaceChildren(text);
  }

  function reportFault(name) {
    sendToKernel({ type: "fault", name });
    removeFrame();
  }

  function updateStyle() {
    if (!frame) return;
    frame.style.height = `${model.get("height")}px`;
    frame.style.colorScheme = isDarkTheme() ? "dark" : "light";
    frame.classList.toggle("mcp-bordered", model.get("has_border"));
  }

  function updateFrame() {
    if (!model.get("is_active")) {
      // The delay lets the page receive ui/resource-teardown.
      const oldFrame = frame;
      return setTimeout(() => frame === oldFrame && removeFrame(), TEARDOWN_DELAY_MS);
    }
    frame = document.createElement("iframe");
    frameId = Math.random().toString(36);
    missedHeartbeatCount = 0;
    // Without allow-same-origin, the frame has an opaque origin that matches no other.
    frame.setAttribute("sandbox", "allow-scripts allow-forms");
    Object.assign(frame, { title: settings.title, referrerPolicy: "no-referrer", srcdoc: settings.proxyHtml });
    updateStyle();
    el.replaceChildren(frame);
  }

  function reportEnvironment() {
    updateStyle();
    if (frame) sendToKernel({ type: "environment", environment: readEnvironment() });
  }

  function isInsideFrame(source) {
    for (let ancestor = source; ancestor && ancestor !== ancestor.parent; ancestor = ancestor.parent) {
      if (ancestor === frame.contentWindow) return true;
    }
    return false;
  }

  function handleWindowMessage({ source, data }) {
    if (!frame || !isInsideFrame(source)) return;
    if (source !== frame.contentWindow) return reportFault("bypass");
    missedHeartbeatCount = 0;
    if (data.type === "fault") reportFault(data.name);
    else if (data.type === "ready") sendToKernel({ type: "ready", environment: readEnvironment() });
    else if (data.type !== "heartbeat") sendToKernel(data);
  }

  function handleKernelEvent(event) {
    if (event.frameId !== frameId) {
      if (event.type === "load" && frame?.isConnected) removeFrame("This App is now displayed in another output.");
    } else if (event.type === "timer") {
      setTimeout(() => frame?.isConnected && event.frameId === frameId && sendToKernel(event), event.seconds * 1000);
    } else {
      sendToProxy(event);
    }
  }

  // Heartbeats are counted instead of timed, so that a suspended computer does not cause a fault.
  function checkHeartbeat() {
    if (!frame?.isConnected) return;
    missedHeartbeatCount += 1;
    if (missedHeartbeatCount > settings.maxMissedHeartbeats) reportFault("unresponsive");
    else sendToProxy({ type: "heartbeat" });
  }

  // The approval is below the frame. Scroll to it only if the user is working in this page.
  function revealApproval() {
    if (!model.get("is_awaiting_approval") || document.activeElement !== frame) return;
    setTimeout(() => el.nextElementSibling?.scrollIntoView({ block: "nearest" }), REVEAL_DELAY_MS);
  }

  const themeObserver = new MutationObserver(reportEnvironment);
  themeObserver.observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
  const sizeObserver = new ResizeObserver(() => {
    clearTimeout(resizeTimerId);
    resizeTimerId = setTimeout(reportEnvironment, RESIZE_DELAY_MS);
  });
  sizeObserver.observe(el);
  const heartbeatId = setInterval(checkHeartbeat, HEARTBEAT_INTERVAL_MS);
  window.addEventListener("message", handleWindowMessage);
  model.on("msg:custom", handleKernelEvent);
  model.on("change:is_active", updateFrame);
  model.on("change:height", updateStyle);
  model.on("change:has_border", updateStyle);
  model.on("change:is_awaiting_approval", revealApproval);
  el.classList.add("mcp-app-frame");
  updateFrame();

  return () => {
    clearInterval(heartbeatId);
    themeObserver.disconnect();
    sizeObserver.disconnect();
    window.removeEventListener("message", handleWindowMessage);
    removeFrame();
  };
}

export default { render };
