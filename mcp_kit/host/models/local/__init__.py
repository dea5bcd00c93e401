"""`kit.LocalModel`: an open model that llama.cpp runs on this machine.

`installation` installs the runtime, downloads the files of `release` and converts them.
`local_model` starts the `server` and is its client.
"""

__all__ = [
    "conversion",
    "download",
    "installation",
    "local_model",
    "model_files",
    "release",
    "resources",
    "runtime",
    "server",
    "server_main",
]
