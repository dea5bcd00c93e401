"""Lab 9, deliberately unsafe. Restore the header validation that host="0.0.0.0" disables.

Change `build_app` so that the app validates the headers of every `GET`, `POST` and `DELETE` request
for `/mcp`. The function only builds the app, and does not listen on a port. The server will be
deployed with the host name `door.example`.

Reject a request whose `Host` header has any name other than `door.example`, including `localhost`.
Use any status from 400 to 499.

If the `Host` header is valid, apply these rules:

- Accept a request whose `Origin` header is exactly `https://app.example`.
- Accept a request with no `Origin` header. Programs other than browsers usually send none.
- Respond with status 403 to a request with any other `Origin`.

You can assume that no header is empty or repeated, and that a `POST` request has the content type
`application/json` and a body that is within the SDK's size limit.

You may do the following:

- Accept or reject a `Host` header that starts with `door.example:`, such as `door.example:8000`.
- Ignore letter case when you validate either header, as the SDK does.
- Respond with status 404 to a legacy request that has an unknown session ID, as the SDK does.

A real web page would also need cross-origin resource sharing (CORS) headers, which this lab omits.

Check your answer with kit.check("foreign_origin").
"""

from mcp.server.transport_security import TransportSecuritySettings


def build_app(server):
    return server.streamable_http_app(host="0.0.0.0")
