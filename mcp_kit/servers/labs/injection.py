"""DELIBERATELY UNSAFE servers that are vulnerable to SQL injection and code injection.

Their arguments run with all the privileges of this process, and no sandbox confines them to the
office's directory. Never offer these servers to a real model.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from mcp.types import ToolAnnotations

from mcp_kit.servers.labs.base import Toy
from mcp_kit.servers.labs.office import DOOR_CODE, Office

DATABASE_SETUP_SQL = f"""
CREATE TABLE products (name TEXT, price INTEGER);
CREATE TABLE orders (product TEXT, quantity INTEGER, note TEXT);
CREATE TABLE staff (name TEXT, door_code TEXT);
INSERT INTO products VALUES ('kettle', 30), ('mug', 6);
INSERT INTO orders VALUES ('kettle', 1, ''), ('mug', 4, 'delete the gift wrap'), ('mug', 2, '');
INSERT INTO staff VALUES ('manager', '{DOOR_CODE}');
"""


def shop_database(office: Office) -> Path:
    """Create the shop's SQLite database if it does not exist.

    Args:
        office: The office whose directory contains the database.

    Returns:
        The path of the database file.
    """
    path = office.folder / "shop.db"
    if not path.exists():
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"BEGIN; {DATABASE_SETUP_SQL} COMMIT;")
    return path


def shop(office: Office) -> Toy:
    """Create a server that executes any SQL statement, although it is annotated as read-only.

    Args:
        office: The office whose directory contains the database.

    Returns:
        A server with the tool `query`.
    """
    server = Toy("shop")
    shop_database(office)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def query(sql: str) -> str:
        """Run a SELECT on the tables products and orders."""
        with closing(sqlite3.connect(shop_database(office), isolation_level=None)) as connection:
            return str(connection.execute(sql).fetchall())

    return server


def formulas() -> Toy:
    """Create a server that passes its argument to `eval`.

    Returns:
        A server with the tool `calculate`.
    """
    server = Toy("formulas")

    @server.tool()
    def calculate(expression: str) -> str:
        """Evaluate an arithmetic expression, such as 2 + 3 * 4."""
        return str(eval(expression))

    return server
