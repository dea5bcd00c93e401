"""The modules that `18_apps.py` imports."""
