"""The command's entry point. It imports nothing slow before it can handle Ctrl-C."""

import os
import signal

from crisisbench import _fewer_collections


@_fewer_collections()
def main() -> None:
    # Looking for them reads every installed package, and one that logs would be given the posts.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # By default, numpy's idle threads keep a core busy for a while after it is imported.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Nothing needs saving yet, and an import may turn KeyboardInterrupt into another error.
    usual = signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from crisisbench.cli import app

    signal.signal(signal.SIGINT, usual)
    try:
        app.main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


# vLLM starts its workers by importing this module again.
if __name__ == "__main__":
    main()
