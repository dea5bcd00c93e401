"""CSV files that a spreadsheet opens as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

MIN_CHUNK_CHARACTERS = 16_384

Table = tuple[Sequence[str], Iterable[Sequence[object]]]
"""The column names and the rows of a CSV file."""


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a table. A string that would be a formula gets a leading apostrophe.

    Args:
        header: The column names.
        rows: The values.

    Returns:
        The file's content.
    """
    return "".join(iterate_csv_chunks(header, rows))


def iterate_csv_chunks(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Format a table incrementally, as `format_csv` does.

    Args:
        header: The column names.
        rows: The values, which are consumed one chunk at a time.

    Yields:
        The file's content. Each chunk except the last has at least `MIN_CHUNK_CHARACTERS`.
    """
    buffer = io.StringIO()
    buffer.write("\ufeff")  # Without a byte-order mark, Excel assumes a legacy code page.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_formula, header))
    for row in rows:
        writer.writerow(map(_escape_formula, row))
        if buffer.tell() >= MIN_CHUNK_CHARACTERS:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
