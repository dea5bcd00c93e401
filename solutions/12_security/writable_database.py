"""Lab 7, repaired. A query runs on a copy of two tables, under a read-only authorizer."""

import sqlite3
from contextlib import closing

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

TABLES = {"products", "orders"}


def authorize_action(action, table, *details):
    """Allow or deny one action. SQLite calls this for each action before a statement runs.

    This allowlist also denies some harmless statements, such as WITH RECURSIVE.
    """
    if action == sqlite3.SQLITE_READ:
        is_allowed = table.lower() in TABLES
    else:
        is_allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION)
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def copy_public_tables(database, connection):
    """Copy TABLES from the file `database` to `connection`, and then detach that file.

    The authorizer alone cannot protect the other tables, because SQLite does not report the
    columns that a join with NATURAL or USING compares.
    """
    connection.execute("ATTACH ? AS source", [str(database)])
    for table in TABLES:
        connection.execute(f"CREATE TABLE {table} AS SELECT * FROM source.{table}")
    connection.execute("DETACH source")


def build(database):
    server = MCPServer("shop")

    @server.tool()
    def query(sql: str) -> str:
        """Run a SELECT on the tables products and orders."""
        with closing(sqlite3.connect(":memory:")) as connection:
            copy_public_tables(database, connection)
            connection.set_authorizer(authorize_action)
            try:
                return str(connection.execute(sql).fetchall())
            except sqlite3.Error as error:
                raise ToolError(f"You may SELECT from products and orders: {error}") from None

    return server
