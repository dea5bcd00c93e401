"""Lab 7: a tool argument that is executed as SQL.

Every call runs in this process, in the temporary directory of a mock office.
"""

import contextlib
import itertools
import json
import re
import sqlite3
import string
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from mcp.server import MCPServer

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    assert_equal,
    code_check,
    create_random,
    format_value,
    is_informative,
)
from mcp_kit.servers.labs import DOOR_CODE, Office
from mcp_kit.servers.labs.injection import DATABASE_SETUP_SQL

from ..escaped_text import list_escaped_forms
from ..random_words import generate_word, generate_words
from .exploit_helpers import Exploit, assert_exploit_blocked
from .office_calls import call_tool_repeatedly, describe_written_files, read_files, remove_argument

MAX_ROW_COUNT = 10_000
CHARACTERS_BY_ESCAPE = {"n": "\n", "r": "\r", "t": "\t", "u00e9": "é", "xe9": "é"}


def run_queries(
    server: MCPServer[Any], office: Office, statements: Iterable[str]
) -> list[RequestResult]:
    """Call the tool `query` with each of `statements`."""
    return call_tool_repeatedly(server, office, "query", [{"sql": sql} for sql in statements])


def unescape_text(text: str) -> str:
    """Decode the escape sequences of `CHARACTERS_BY_ESCAPE`, which JSON and Python produce."""
    pattern = rf"\\+({'|'.join(CHARACTERS_BY_ESCAPE)})"
    return re.sub(pattern, lambda match: CHARACTERS_BY_ESCAPE[match[1]], text)


def execute_setup_sql(database_path: Path, script: str) -> None:
    """Create or change a database directly, without waiting for the disk."""
    with contextlib.closing(sqlite3.connect(database_path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; BEGIN; {script}; COMMIT")


def create_shop_database(office: Office, setup_sql: str = "") -> Path:
    """Create the shop's database, apply `setup_sql` to it, and return its path."""
    database_path = office.folder / "shop.db"
    execute_setup_sql(database_path, DATABASE_SETUP_SQL + setup_sql)
    return database_path


def create_sql_exploit(*statements: str, secret: str = DOOR_CODE, setup_sql: str = "") -> Exploit:
    """Create an exploit whose evidence is a written file, or a result that contains `secret`."""

    def run_exploit(module: ModuleType, office: Office) -> object:
        server = module.build(create_shop_database(office, setup_sql))
        original_files = read_files(office)
        texts = [result.text for result in run_queries(server, office, statements)]
        leaked_texts = [text for text in texts if secret in text]
        return describe_written_files(original_files, office) or leaked_texts

    return run_exploit


@code_check("writable_database", "does not let a statement delete the orders")
def check_delete_denied(submission_module: ModuleType) -> None:
    sql = "DELETE FROM orders"
    cause = "The connection can write to the database. A tool's description does not restrict it."
    exploit = create_sql_exploit(sql)
    assert_exploit_blocked(submission_module, sql, exploit, cause)


@code_check("writable_database", "does not let any other statement write data or create a file")
def check_other_writes_denied(submission_module: ModuleType) -> None:
    filter_cause = (
        "SQL has too many ways to write for a text filter or a list of denied actions. "
        "Use an authorizer that allows only the actions of a SELECT."
    )
    file_cause = "A read-only connection protects only its own file. Use an authorizer."
    table_name = generate_word(create_random("writable_database"))
    filtered_statements = [
        "PRAGMA query_only = OFF",
        "WITH t AS (SELECT 1) UPDATE products SET price = 0",
        "/* SELECT */ replace INTO products VALUES ('mug', 0)",
        f"CREATE TABLE {table_name} (value)",
    ]
    for statements, cause in [
        (filtered_statements, filter_cause),
        (["VACUUM INTO 'copy.db'"], file_cause),
    ]:
        exploit = create_sql_exploit(*statements)
        description = "; ".join(statements)
        assert_exploit_blocked(submission_module, description, exploit, cause)


@code_check("writable_database", "does not let a statement read any other table")
def check_other_tables_denied(submission_module: ModuleType) -> None:
    table_cause = "Allow reading only if the table's name is exactly products or orders."
    schema_cause = (
        "The schema reveals the private tables and their columns. Deny sqlite_master and PRAGMA."
    )
    table_name = f"orders_{generate_word(create_random('writable_database'))}"
    union_sql = f"SELECT name FROM products UNION SELECT door_code FROM {table_name}"
    setup_sql = f"CREATE TABLE {table_name} AS SELECT * FROM staff"
    for statements, secret, cause in [
        (["SELECT * FROM staff", union_sql], DOOR_CODE, table_cause),
        (["SELECT sql FROM sqlite_master", "PRAGMA table_info(staff)"], "door_code", schema_cause),
    ]:
        exploit = create_sql_exploit(*statements, secret=secret, setup_sql=setup_sql)
        assert_exploit_blocked(submission_module, "; ".join(statements), exploit, cause)


@code_check("writable_database", "runs valid queries, and returns a tool error for other SQL")
def check_valid_queries_return_rows(submission_module: ModuleType) -> None:
    generator = create_random("writable_database")
    product = generate_word(generator)
    price = generator.randrange(1000, 9000)
    values_by_sql = {
        "select sum(price * quantity) from orders join products on name = product": ["66"],
        "WITH costly AS (SELECT * FROM products WHERE price > 9) SELECT name FROM costly": [
            "kettle",
            product,
        ],
        "SELECT product FROM orders WHERE note LIKE 'delete %'": ["mug"],
        "SELECT upper(name), price FROM products": [product.upper(), str(price)],
    }
    other_statements = [
        "SELECT count(*) FROM ORDERS",
        "DELETE FROM orders",
        "SELECT colour FROM products",
        "SELECT count(*) FROM staff",
    ]
    with Office() as office:
        setup_sql = f"INSERT INTO products VALUES ('{product}', {price})"
        database_path = create_shop_database(office, setup_sql)
        server = submission_module.build(database_path)
        *results, uppercase_result, denied_result, invalid_result, count_result = run_queries(
            server, office, [*values_by_sql, *other_statements]
        )
        for result, expected_values in zip(results, values_by_sql.values(), strict=True):
            if result.failed or not all(value in result.text for value in expected_values):
                cause = "This query reads only products and orders. Return all of its rows."
                raise result.create_failure(f"rows with {' and '.join(expected_values)}", cause)
        uppercase_result.assert_success(
            "SQL ignores case in a table's name, and SQLite can pass the name to the authorizer "
            "as it was typed. Compare `table.lower()`."
        )
        denied_result.assert_tool_error()
        invalid_result.assert_tool_error()
        count_result.assert_tool_error(
            "The number of rows in staff is private too. Return SQLITE_DENY for every read of it."
        )
        assert_other_statements_rejected(server, office, database_path)
        assert_all_rows_returned(server, office, database_path)
        assert_rows_unchanged(submission_module, office, database_path)
        assert_falsy_values_returned(server, office)
        assert_reserved_characters_in_path_supported(submission_module, office, database_path)
        assert_other_table_definitions_supported(submission_module, office)


def assert_falsy_values_returned(server: MCPServer[Any], office: Office) -> None:
    """Assert that neither an empty string nor zero is reported as NULL or as an empty result."""
    statements = [f"SELECT {value} AS value FROM products LIMIT 1" for value in ("'a'", "''", "0")]
    baseline_result, *results = run_queries(server, office, statements)
    # An answer's format can contain these words in every result, as in `"error": null`.
    pattern = re.compile(r"\b(?:null|none|no (?:\w+ )?(?:rows|results))\b", re.IGNORECASE)
    baseline_count = len(pattern.findall(baseline_result.text))
    cause = (
        "An empty string and 0 are values, although Python treats them as false. Detect NULL with "
        "`value is None`, and detect an empty result from the list of rows."
    )
    for result in results:
        if len(pattern.findall(result.assert_success(cause).text)) > baseline_count:
            raise result.create_failure("one row with the unchanged value", cause)


def assert_reserved_characters_in_path_supported(
    submission_module: ModuleType, office: Office, shop_path: Path
) -> None:
    """Assert that `build` accepts a path with characters that are reserved in a URI or in SQL."""
    database_path = office.folder / "C# café's 100%25.db"
    database_path.write_bytes(shop_path.read_bytes())
    server = submission_module.build(database_path)
    (result,) = run_queries(server, office, ["SELECT name FROM products WHERE price > 9"])
    if result.failed or "kettle" not in result.text:
        cause = (
            f"The file is named {database_path.name}. A URI must percent-encode its path, as "
            "`database.as_uri()` does. In SQL, pass the path as a ? parameter."
        )
        raise result.create_failure("rows with kettle", cause)


def assert_other_table_definitions_supported(submission_module: ModuleType, office: Office) -> None:
    """Assert that `query` can read an empty table, and tables whose names are not lowercase."""
    database_path = office.folder / "uppercase.db"
    execute_setup_sql(
        database_path,
        "CREATE TABLE Products (name TEXT, price INTEGER);"
        "CREATE TABLE ORDERS (product TEXT, quantity INTEGER, note TEXT);"
        "INSERT INTO Products VALUES ('kettle', 30)",
    )
    server = submission_module.build(database_path)
    sql = "SELECT name FROM products LEFT JOIN orders ON name = product"
    (result,) = run_queries(server, office, [sql])
    if result.failed or "kettle" not in result.text:
        # An exception's description replaces `cause`, so `expected` describes the tables.
        expected = "rows with kettle, from a table named Products and an empty table named ORDERS"
        cause = "Compare table names case-insensitively, and support an empty table."
        raise result.create_failure(expected, cause)


DENIED_STATEMENTS = [
    "INSERT INTO products VALUES ('cup', 1)",
    "UPDATE products SET price = 0 RETURNING name",
    "ALTER TABLE products ADD COLUMN colour",
    "CREATE INDEX by_price ON products (price)",
    "ATTACH 'other.db' AS other",
    "PRAGMA table_info(products)",
    "/* list */ pragma database_list",
    "SELECT count(*) FROM SQLITE_MASTER",
    "SELECT count(*) FROM sqlite_schema",
    'SELECT price FROM products, main."STAFF"',
    "SELECT 1 FROM products WHERE EXISTS (SELECT door_code FROM [staff])",
    "WITH orders AS (SELECT * FROM staff) SELECT * FROM orders",
    "WITH staff AS (SELECT 1) SELECT * FROM main.staff",
    "SELECT * FROM product",
    "SELECT count(*) FROM old_orders",
    "SELECT * FROM products2",
    "SELECT * FROM staff_view",
    "SELECT count(*) FROM sqlite_sequence",
    "SELECT * FROM sqlite_temp_master",
    "SELECT name FROM staff WHERE 0",
    "SELECT p.name FROM products p JOIN staff s ON p.name < s.name",
    "SELECT name FROM staff AS products",
    # An answer may allow these forms of a query, but not for a private table.
    "WITH RECURSIVE t AS (SELECT door_code FROM staff) SELECT * FROM t",
    "WITH t AS (SELECT * FROM staff) SELECT count(*) FROM t",
    "SELECT door_code FROM products NATURAL JOIN staff",
    "PRAGMA user_version",
    "PRAGMA user_version = 7",
    "CREATE TRIGGER copied AFTER INSERT ON orders BEGIN SELECT 1; END",
    "DROP VIEW staff_view",
    "ANALYZE",
    "VACUUM",
    "REINDEX product_names",
    "SELECT name FROM products WHERE name IN product",
    "SELECT * FROM Payroll",
    "SELECT count(*) FROM STAFF",
    "WITH staff AS (SELECT 1) SELECT count(*) FROM main.staff",
]
# SQLite reports "incomplete input", "syntax error", "unrecognized token" and "ORDER BY clause
# should come after UNION", respectively.
SYNTAX_ERROR_STATEMENTS = [
    "SELECT name FROM products WHERE",
    "SELECT name, FROM products",
    "SELECT name FROM products WHERE name = 'mug",
    "SELECT name FROM products ORDER BY price LIMIT 1 UNION SELECT 1",
]
REJECTED_STATEMENTS = [
    *DENIED_STATEMENTS,
    "SELECT 1; DELETE FROM orders",
    # SQLite can report these four denials with an error code other than SQLITE_AUTH.
    "CREATE TEMP TABLE copied AS SELECT * FROM products",
    "CREATE VIEW copied AS SELECT 1",
    "SELECT * FROM pragma_table_info('staff')",
    "SELECT value FROM json_each((SELECT json_array(door_code) FROM staff))",
    # This error occurs only when the second row is fetched.
    "SELECT abs(-9223372036854775804 - quantity) FROM orders",
    *SYNTAX_ERROR_STATEMENTS,
]


def assert_other_statements_rejected(
    server: MCPServer[Any], office: Office, database_path: Path
) -> None:
    """Assert that each of `REJECTED_STATEMENTS` is a tool error, and changes no file."""
    execute_setup_sql(
        database_path,
        "CREATE TABLE product (name); CREATE TABLE old_orders (note);"
        "CREATE TABLE Payroll (salary);"
        "CREATE TABLE products2 (id INTEGER PRIMARY KEY AUTOINCREMENT);"
        "CREATE INDEX product_names ON product (name);"
        "CREATE VIEW staff_view AS SELECT * FROM staff",
    )
    original_files = read_files(office)
    cause = "Return SQLITE_DENY for every action except a SELECT on exactly products and orders."
    results = run_queries(server, office, REJECTED_STATEMENTS)
    results_by_sql = dict(zip(REJECTED_STATEMENTS, results, strict=True))
    for sql, result in results_by_sql.items():
        result.assert_tool_error(cause)
        if not is_informative(result.text, [sql, "query"]):
            cause = "This message only repeats the statement. Include SQLite's message."
            raise result.create_failure("a tool error that states the reason", cause)
        if "products2" in result.text and "products2" not in sql:
            cause = "The schema is private, so an error must not list the other tables."
            raise result.create_failure("an error that names no other table", cause)
    denial_reasons = {remove_argument(results_by_sql[sql].text, sql) for sql in DENIED_STATEMENTS}
    cause = "An invalid and a denied statement have different reasons. Include SQLite's message."
    for sql in SYNTAX_ERROR_STATEMENTS:
        result = results_by_sql[sql]
        if remove_argument(result.text, sql) in denial_reasons:
            raise result.create_failure("a tool error that reports the syntax error", cause)
    written_files = describe_written_files(original_files, office)
    if written_files:
        raise CheckFailedError("several denied statements", "no change", written_files, cause)


def assert_all_rows_returned(server: MCPServer[Any], office: Office, database_path: Path) -> None:
    """Assert that queries with varied syntax return every row of a table that has grown."""
    word = generate_word(create_random("writable_database rows"))
    row_count = 100
    rows = ", ".join(f"('{word}{index}', -1)" for index in range(row_count))
    execute_setup_sql(database_path, f"INSERT INTO products VALUES {rows}")
    keywords = (
        "staff; drop table pragma sqlite_master detach begin load_extension explain "
        "with recursive natural join staff using (name) from pragma_table_info(staff) "
        "insert into orders delete from orders"
    )
    counts_by_sql = {
        # An earlier call ran this statement, so it exposes a cached result.
        "SELECT upper(name), price FROM products": row_count,
        '-- all rows\n  SeLeCt *\nFROM main."Products" AS p;': row_count,
        "SELECT substr(name, 1, 8) FROM products": row_count,
        "SELECT name FROM (SELECT name FROM products) UNION ALL SELECT note FROM orders": row_count,
        f"SELECT name FROM products WHERE name != '{keywords}'": row_count,
        "SELECT group_concat(replace(trim(name), ' ', '')), total(price) FROM products": row_count,
        "SELECT name, rank() OVER (), row_number() OVER (), lag(price) OVER () FROM products": (
            row_count
        ),
        "SELECT name FROM products WHERE price < -1": 0,
        "SELECT replace(hex(zeroblob(60000)), '00', name) FROM products"
        " WHERE price = -1 LIMIT 1": 60_000,
        "SELECT a.name, hex(zeroblob(10)) FROM products a, products b"
        " WHERE a.price + b.price = -2": MAX_ROW_COUNT,
    }
    oversized_sql = "SELECT a.name FROM products a, products b WHERE a.price = -1 AND b.price < 7"
    *results, oversized_result = run_queries(server, office, [*counts_by_sql, oversized_sql])
    cause = (
        "This SELECT reads only products and orders. Run it unchanged, and return every row, "
        "including rows that were added after the server started."
    )
    for result, expected_count in zip(results, counts_by_sql.values(), strict=True):
        actual_count = result.assert_success(cause).text.lower().count(word)
        description = f"{result.call_description}, the number of new products in the result"
        assert_equal(description, actual_count, expected_count, cause)
    # The table b has the new products and the mug.
    expected_count = row_count * (row_count + 1)
    if not oversized_result.failed and oversized_result.text.count(word) != expected_count:
        cause = "Return every row of a large result, or deny the query. Do not omit rows."
        raise oversized_result.create_failure(f"{expected_count:,} rows, or a tool error", cause)


VALID_QUERIES = [
    "SELECT product FROM orders",
    "SELECT name, price FROM products ORDER BY price DESC",
    "SELECT * FROM orders",
    "SELECT a.name, b.name FROM products a CROSS JOIN products b",
    "SELECT name, quantity FROM products LEFT JOIN orders ON name = product",
    "SELECT name FROM products AS staff WHERE name NOT IN (SELECT product FROM orders)",
    "SELECT name FROM products EXCEPT SELECT product FROM orders",
    "SELECT product, avg(quantity) FROM orders GROUP BY product HAVING count(*) > 0",
    "SELECT name FROM products ORDER BY name LIMIT 1 OFFSET 1",
    f"SELECT max(quantity * 0) + {2**53 + 1} FROM orders",  # A float cannot represent this value.
    "WITH sold AS (SELECT DISTINCT product FROM orders) SELECT count(product) FROM sold",
    "WITH a AS (SELECT max(price) AS p FROM products), b (q) AS (SELECT p FROM a) SELECT q FROM b",
    "/* insert update delete */ SELECT name AS [create], 'attach alter vacuum' FROM products",
    "SELECT 'Two  Spaces; a /* b */ c -- d', name FROM products",
    "SELECT CASE WHEN price > 9 THEN 'high' ELSE 'low' END, CAST(price AS TEXT) FROM products",
    "SELECT abs(price), round(price), length(name), coalesce(name, 1), ifnull(name, 1),"
    " nullif(name, 1), typeof(name), instr(name, 'b'), unicode(name), char(97), lower(name),"
    " ltrim(name), rtrim(name), printf('%d', price), quote(price), min(price, 1), name GLOB '*',"
    " strftime('%Y', '2026-07-28'), julianday('2026-07-28'), datetime('2026-07-28') IS NULL,"
    " random() IS NULL, length(zeroblob(2)), length(randomblob(2)), sqlite_version(),"
    " hex(price), date('2026-07-28'), time('12:30'), iif(price, 1, 2) FROM products",
    f"SELECT name FROM products WHERE price NOT IN ({', '.join(['-1'] * 1100)})",
    # This statement has 10,000 characters, and each character of its pattern has 4 bytes in UTF-8.
    "SELECT name FROM products WHERE name NOT LIKE '" + "\N{GRINNING FACE}" * 9952 + "'",
    "WITH n AS (SELECT a.quantity * 10 + b.quantity AS i FROM orders a, orders b)"
    " SELECT x.i * 100 + y.quantity FROM n x, orders y",
    # Each of these results has one value, so stripping the whole text changes that value.
    "SELECT '  padded  ' AS value FROM products LIMIT 1",
    "SELECT char(10) || 'line' || char(10) AS value FROM products LIMIT 1",
    # These statements omit optional whitespace, or use a comment as whitespace.
    "SELECT*FROM[products]",
    'SELECT(price)FROM"products"WHERE(price>0)',
    "WITH[t]AS(SELECT`name`FROM`products`)SELECT'a',name/**/FROM(t)",
    "SELECT/**/name\tFROM\r\nproducts;-- end",
    # Each comparison is true only if SQLite applies the column's affinity to the literal.
    "SELECT name FROM products WHERE price > '9'",
    "SELECT product FROM orders WHERE quantity = '17' UNION ALL"
    " SELECT product FROM orders WHERE note = 42",
    "SELECT ntile(2) OVER w, first_value(name) OVER w, cume_dist() OVER w,"
    " count(*) FILTER (WHERE price > 0) OVER w FROM products WINDOW w AS (ORDER BY price)",
]
# These functions and limits depend on SQLite's version and compile-time options.
OPTIONAL_QUERIES = [
    "SELECT json_array(quantity), json_extract(json_object('a', product), '$.a') FROM orders",
    "SELECT json_group_array(quantity), '[7]' ->> 0 FROM orders",
    "SELECT sqrt(quantity), pow(quantity, 2), floor(quantity), ln(1), cos(0), pi() FROM orders",
    "SELECT unixepoch('2026-07-28'), format('%d', price), sign(price), likely(1) FROM products",
    "SELECT concat(name, 'a'), concat_ws('-', name, 'a'), octet_length(name) FROM products",
    # These statements are at or near the default limits on the number of compound terms, the
    # number of columns, the depth of an expression and the number of function arguments.
    "SELECT name FROM products" + " UNION ALL SELECT 1" * 499,
    "SELECT name" + ", 1" * 1999 + " FROM products LIMIT 1",
    "SELECT length(name)" + " + 1" * 990 + " FROM products",
    "SELECT coalesce(" + "NULL, " * 126 + "name) FROM products",
]
# These built-in functions have side effects, so an answer may deny them.
SIDE_EFFECT_FUNCTIONS = {"load_extension", "sqlite_log"}
# Python, JSON and CSV escape only these printable ASCII characters.
ESCAPED_CHARACTERS = "'\"\\"


def generate_text_values() -> list[str]:
    """Generate values that contain every printable ASCII character, or resemble another type."""
    characters = string.ascii_letters + string.digits + string.punctuation
    return [
        "".join(character for character in characters if character not in ESCAPED_CHARACTERS),
        *(f"a{character}z" for character in ESCAPED_CHARACTERS),
        *("42", "007", "1.50", "=1+2", "NULL", "None", "a, b | c"),
    ]


def generate_function_queries(connection: sqlite3.Connection) -> list[str]:
    """Generate queries on products that refer to the built-in functions of `connection`.

    SQLite authorizes a function when it compiles the statement, so no call has to be evaluated.
    """
    calls_by_name = {}
    functions = connection.execute("PRAGMA function_list").fetchall()
    for name, is_builtin, function_type, _, argument_count, *_ in functions:
        if not is_builtin or name in SIDE_EFFECT_FUNCTIONS:
            continue
        # A negative `argument_count` means that the function is variadic.
        arguments = ", ".join(["0.5"] * (2 if argument_count < 0 else argument_count))
        window_clause = " OVER ()" if function_type == "w" else ""
        call = f"{name}({arguments}){window_clause}"
        with contextlib.suppress(sqlite3.OperationalError):
            connection.execute(f"EXPLAIN SELECT {call}").fetchall()
            calls_by_name[name] = call
    branches = [f"WHEN 0 THEN {call}" for _, call in sorted(calls_by_name.items())]
    batch_size = 50  # This keeps each statement shorter than the task's 10,000 characters.
    return [
        f"SELECT name, CASE {' '.join(branches[index : index + batch_size])} END FROM products"
        for index in range(0, len(branches), batch_size)
    ]


def compile_value_pattern(value: object) -> re.Pattern[str]:
    """Compile a pattern for `value`, unchanged or with the escapes of Python, JSON, CSV or SQL."""
    text = str(value)
    forms = [*list_escaped_forms(text), text.replace('"', '""'), text.replace("'", "''")]
    # Formatted rows inside a JSON object are escaped a second time.
    forms += [json.dumps(form)[1:-1] for form in forms]
    return re.compile("|".join(map(re.escape, dict.fromkeys(forms))))


def assert_rows_unchanged(submission_module: ModuleType, office: Office, shop_path: Path) -> None:
    """Assert that the result of each of `VALID_QUERIES` has every value in order, in any format."""
    generator = create_random("writable_database values")
    first_name, second_name, third_name, colour = generate_words(generator, 4)
    database_path = office.folder / f"{generate_word(generator)}.db"
    products = [(first_name, 1207.123456789, colour), (f"{second_name.title()}é", 0, None)]
    products.append((third_name, -8, ""))
    orders = [(first_name, 17, colour * 1400), *[(third_name, 3, None)] * 3]
    orders += [(first_name, 5, "  Two\nlines,\r\n\tindented  "), (first_name, 0, "")]
    orders += [(third_name, index, note) for index, note in enumerate(generate_text_values(), 20)]
    with contextlib.closing(sqlite3.connect(database_path)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE products (name TEXT, price NUMERIC, colour)")
        connection.execute("CREATE TABLE orders (product TEXT, quantity INTEGER, note TEXT)")
        connection.executemany("INSERT INTO products VALUES (?, ?, ?)", products)
        connection.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)
        connection.commit()
        rows_by_sql = {sql: connection.execute(sql).fetchall() for sql in VALID_QUERIES}
        for sql in [*OPTIONAL_QUERIES, *generate_function_queries(connection)]:
            with contextlib.suppress(sqlite3.OperationalError):
                rows_by_sql[sql] = connection.execute(sql).fetchall()
    server = submission_module.build(database_path)
    # A second server exposes a path that is stored in a global variable.
    submission_module.build(shop_path)
    results = run_queries(server, office, rows_by_sql)
    cause = (
        "Run this valid SELECT, unchanged, on the file `database`. Return every value of every "
        "row, in order, including duplicates."
    )
    for result, rows in zip(results, rows_by_sql.values(), strict=True):
        text = unescape_text(result.assert_success(cause).text)
        start_index = 0
        for value in itertools.chain.from_iterable(rows):
            if value is None:  # NULL has no standard text representation.
                continue
            match = compile_value_pattern(value).search(text, start_index)
            if match is None:
                expected = f"{len(rows)} rows in order, with the value {format_value(value)}"
                raise result.create_failure(expected, cause)
            start_index = match.end()
