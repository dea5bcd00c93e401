"""Runs the code checks of one exercise, as a stdio server.

Usage: `harness.py EXERCISE_PATH CHECKS_PATH SLUG`

Every launch compiles and executes this file. The server is therefore defined in another module,
which a warm process has already imported.
"""

from mcp_kit.grading.scripts.harness_server import server
from mcp_kit.imports import reduce_garbage_collection

if __name__ == "__main__":
    reduce_garbage_collection()
    server.run()
