"""Lab 7, deliberately unsafe. Restrict the tool `query` to what its description says.

Change the tool `query` so that it only reads the tables `products` and `orders`. `database` is the
absolute `pathlib.Path` of an SQLite file. Between two calls, another program can open that file,
add rows or tables, and close the file.

- For a `SELECT` on `products` and `orders`, return every row of the result, in order and with
  unchanged values. Never truncate a result. The `SELECT` can use a join, a subquery, a `WITH`
  clause, or a built-in function such as `sum`.
- Table names are case-insensitive, both in a statement and in the file.
- Deny every statement that changes a database or creates a file. That includes a temporary or
  in-memory database.
- Deny every statement that reads any other table, even a new one. The database schema (the names
  and columns of its tables) is private too. `PRAGMA` statements and the built-in table
  `sqlite_master` reveal it, so deny both.
- If a statement is denied or invalid, report a tool error.
- Give a different reason for a syntax error in a `SELECT` than for a denied statement.

You can assume the following:

- `sql` contains a statement of at most 10,000 characters.
- The statement does not use `rowid`.
- No column is declared with `COLLATE`.
- A result is smaller than 1 MB, and has no binary (`BLOB`) values.

A simple authorizer, or a limit on time or rows, also denies some harmless queries. You may deny
these harmless queries, and no others:

- A query that is slow, or that returns more than 10,000 rows.
- A query that uses `WITH RECURSIVE`, or that calls a function in its `FROM` clause.
- A query that defines a table in a `WITH` clause and then reads none of that table's columns, as in
  `WITH t AS (...) SELECT count(*) FROM t`.
- A join with `NATURAL` or `USING`.

The tool returns the rows as text. In that text, you may quote and escape a value as Python, JSON or
CSV does, and show `NULL` in any way.

An authorizer is enough to pass the checks, but one attack remains possible. SQLite does not call
the authorizer for the columns that a `NATURAL` or `USING` join compares. An attacker can therefore
use such a join to test a guess of a private value. The checks do not test whether you stop that
leak. The section after the exercise shows the defence.

The checks cannot grade the wording of a message. They detect only a few generic messages, such as
"Invalid input", and some messages that list the private tables. A good message includes SQLite's
own message, because a model needs the real reason.

Check your answer with kit.check("writable_database").
"""

import sqlite3
from contextlib import closing

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def build(database):
    server = MCPServer("shop")

    @server.tool()
    def query(sql: str) -> str:
        """Run a SELECT on the tables products and orders."""
        with closing(sqlite3.connect(database, isolation_level=None)) as connection:
            return str(connection.execute(sql).fetchall())

    return server
