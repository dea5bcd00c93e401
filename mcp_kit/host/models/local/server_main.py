"""Runs llama.cpp's HTTP server until stdin closes. `server.py` starts this script.

The first line of stdin is a JSON object of settings, so the API key is in no command line. The
script writes the server's URL to stdout once the model is loaded. It imports nothing of the kit.
"""

import json
import os
import sys

MAX_REPLY_TOKENS = 1024
BATCH_TOKENS = 256


def run_server() -> None:
    """Load the model, print the URL, and exit when stdin closes."""
    import xllamacpp

    settings = json.loads(sys.stdin.buffer.readline())
    parameters = xllamacpp.CommonParams()
    parameters.model.path = settings["model_path"]
    parameters.model_alias = {settings["model_name"]}
    parameters.n_ctx = settings["context_size"]
    parameters.cpuparams.n_threads = settings["thread_count"]
    parameters.cpuparams_batch.n_threads = settings["thread_count"]
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [settings["api_key"]]
    parameters.cors_origins = "localhost"
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.offline = True
    parameters.n_parallel = 1
    parameters.n_ubatch = BATCH_TOKENS
    parameters.n_predict = MAX_REPLY_TOKENS
    parameters.cache_ram_mib = settings["prompt_cache_mebibytes"]
    parameters.antiprompt = settings["stop_sequences"]
    parameters.sampling.temp = 0
    parameters.fit_params = False
    parameters.warmup = False
    parameters.verbosity = 1  # Errors only.
    server = xllamacpp.Server(parameters)
    print(server.listening_address, flush=True)
    sys.stdin.buffer.read()
    os._exit(0)  # The server's destructor would wait for a request in progress.


if __name__ == "__main__":
    run_server()
