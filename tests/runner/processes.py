"""Real processes that run the command line, forked from one that has imported the SDK."""

import multiprocessing
import os
import signal
import sys

import pytest

if os.name != "posix":
    pytest.skip("needs fork and POSIX signals", allow_module_level=True)

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("aiohttp", "openai", "genai_prices.data", "pytest"),
        *("crisisbench.cli.app", "crisisbench.cli.progress", "crisisbench.api.evaluate"),
    ]
)


def _run(arguments, environment, out, err):
    from crisisbench.cli.app import main

    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate((out, err), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    # A test run in the background would pass on its deafness to Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv[1:] = arguments
    main()


class Command:
    def __init__(self, arguments, folder):
        self._outputs = (folder / "out", folder / "err")
        self.process = _CONTEXT.Process(
            target=_run, args=(arguments, dict(os.environ), *self._outputs)
        )
        self.process.start()

    def has_said(self, words):
        return self._outputs[1].exists() and words in self._outputs[1].read_text()

    def finish(self, status=0):
        """Its stdout and stderr."""
        self.process.join(120)
        out, err = (path.read_text() for path in self._outputs)
        assert self.process.exitcode == status, err
        return out, err
