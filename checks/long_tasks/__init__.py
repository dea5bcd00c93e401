"""The modules that `19_tasks.py` imports."""
