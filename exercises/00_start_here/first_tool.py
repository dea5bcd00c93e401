"""Give this server its first tool, count_words(text). You need to make two changes.

1. Register `count_words` as a tool, so that a client can call it.
2. Make `count_words` return the number of words in `text`. For example, "to be or not" has 4 words.

Only whitespace (one or more spaces, tabs or line breaks) separates words, so "don't stop" has 2
words. A text that is empty, or that has only whitespace, has 0 words.

You can assume that spaces, tabs and line breaks are the only whitespace characters in `text`.

To check your answer, run its notebook cell, or call kit.check("first_tool").
"""

from mcp.server import MCPServer

server = MCPServer("words")


def count_words(text: str) -> int:
    """Count the words in a text."""
    return 0


if __name__ == "__main__":
    server.run()
