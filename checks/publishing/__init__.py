"""The modules that `20_publishing.py` imports."""
