// Runs in an App's page before its own scripts. It reports errors that would otherwise appear only
// in the browser's console. The page can forge a report, so the host treats it only as text.
{
  const sendReport = text => parent.postMessage({ mcpKitReport: text }, "*");
  addEventListener("error", event => event.error && sendReport(`A script in the page failed: ${event.message}`));
  addEventListener("securitypolicyviolation", ({ blockedURI, effectiveDirective }) => {
    // Libraries test whether eval is allowed, and work without it.
    if (blockedURI !== "eval") sendReport(`The content security policy blocked ${blockedURI} (${effectiveDirective}).`);
  });
}
