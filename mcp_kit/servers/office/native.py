"""The CRM, directory and chat services as HTTP APIs without MCP, each with its own conventions."""

from urllib.parse import parse_qsl

from mcp.server.mcpserver.exceptions import ToolError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mcp_kit.servers.office import chat, crm, directory


async def _list_accounts(request: Request) -> Response:
    """Accept a query string and return nested JSON. The status code reports a failure."""
    try:
        idle_customers = crm.idle_customers(int(request.query_params["idle_gte"]))
    except (KeyError, ValueError):
        return JSONResponse({"detail": "idle_gte must be a whole number"}, 400)
    records = [{"Name": name, "Idle": idle_days} for name, idle_days in idle_customers.items()]
    return JSONResponse({"records": records})


async def _export_directory(request: Request) -> Response:
    """Return every entry as CSV. This API has no search."""
    rows = ["company,chat"]
    for customer, chat_id in directory.CHAT_IDS_BY_CUSTOMER.items():
        rows.append(f"{customer},{chat_id}")
    return Response("\n".join(rows), media_type="text/csv")


async def _post_message(request: Request) -> Response:
    """Accept a URL-encoded form. The status code is 200 even for a failure."""
    body = await request.body()
    form = dict(parse_qsl(body.decode(errors="replace")))
    try:
        chat.send_message(form["to"], form["body"])
    except (KeyError, ToolError):
        return JSONResponse({"ok": False})
    return JSONResponse({"ok": True})


api = Starlette(
    routes=[
        Route("/crm/accounts", _list_accounts),
        Route("/directory/export.csv", _export_directory),
        Route("/chat/post", _post_message, methods=["POST"]),
    ]
)
