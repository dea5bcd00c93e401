"""The modules that `11_state_and_change.py` imports."""
