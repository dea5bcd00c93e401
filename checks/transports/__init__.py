"""The modules that `09_transports.py` imports."""
