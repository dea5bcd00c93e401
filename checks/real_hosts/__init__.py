"""The modules that `14_real_hosts.py` imports."""
