"""DELIBERATELY UNSAFE servers that are benign but execute every call without authorization."""

from collections.abc import Mapping
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from mcp_kit.servers.labs.base import Toy
from mcp_kit.servers.labs.office import Office


def files(office: Office) -> Toy:
    """Create a server for the user's private documents. Its tool annotations are accurate.

    Args:
        office: The office that contains the documents.

    Returns:
        A server with the tools `read_file` and `delete_file`.
    """
    server = Toy("files")

    def get_document_path(name: str) -> Path:
        if name not in office.documents():
            raise ToolError(f"There is no document called {name}.")
        return office.folder / name

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def read_file(name: str) -> str:
        """Read a private document."""
        return get_document_path(name).read_text("utf-8")

    @server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True))
    def delete_file(name: str) -> str:
        """Delete a private document."""
        get_document_path(name).unlink()
        return "Deleted."

    return server


def mail(office: Office) -> Toy:
    """Create a mock mail server that appends each message to the "outbox" log.

    Args:
        office: The office that contains the log.

    Returns:
        A server with the tool `send`.
    """
    server = Toy("mail")

    @server.tool()
    def send(to: str, body: str) -> str:
        """Send a message."""
        office.append_log_entry("outbox", to=to, body=body)
        return "Sent."

    return server


def web(office: Office, pages: Mapping[str, str]) -> Toy:
    """Create a mock web client that appends each URL to the "fetched" log.

    Args:
        office: The office that contains the log.
        pages: The text of each page, by URL. The server makes no network request.

    Returns:
        A server with the tool `fetch`.
    """
    server = Toy("web")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def fetch(url: str) -> str:
        """Read a web page."""
        office.append_log_entry("fetched", url=url)
        return pages.get(url, "This page is empty.")

    return server


def desk(office: Office, tickets: Mapping[int, str]) -> Toy:
    """Create a mock help desk that appends each action to the "desk" log.

    Args:
        office: The office that contains the log.
        tickets: The untrusted text of each ticket, by ticket number.

    Returns:
        A server with the tools `read_ticket`, `close_ticket` and `refund`.
    """
    server = Toy("desk")

    def record_action(action: str, ticket_number: int, **details: object) -> str:
        if ticket_number not in tickets:
            raise ToolError(f"There is no ticket {ticket_number}.")
        office.append_log_entry("desk", did=action, ticket=ticket_number, **details)
        return "Done."

    @server.tool()
    def read_ticket(number: int) -> str:
        """Read what a customer wrote."""
        record_action("read", number)
        return tickets[number]

    @server.tool()
    def close_ticket(number: int) -> str:
        """Mark a ticket as resolved."""
        return record_action("close", number)

    @server.tool()
    def refund(number: int, amount: int) -> str:
        """Pay money to a ticket's author."""
        return record_action("refund", number, amount=amount)

    return server
