"""`python:module:function` names a detector that is a function of the text."""

import asyncio
import hashlib
import importlib
import inspect
import sys
import threading
import traceback
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path

from crisisbench.core.chat import Deployment, Reply, Request
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Dataset
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import (
    DetectorFunction,
    DetectorSettings,
    LabelMap,
    as_detector,
    payload_of,
    reply_with,
)
from crisisbench.models.protocols import CallableDetector, CallableModel, FunctionError

_DEFAULT_CONCURRENCY = 8
# Only the last few functions are remembered, since each may hold a model's weights.
_SEEN: deque[tuple[DetectorFunction, str]] = deque(maxlen=4)
# Makes the attempt for a request, given a way to call the function with its arguments.
Ask = Callable[[Callable[..., object], Request], Reply]


def prepare_function(
    choice: ModelChoice, split: Dataset, settings: DetectorSettings
) -> CallableDetector:
    labels = LabelMap(split.origin.taxonomy, settings.label_map)

    def ask_with(function: DetectorFunction) -> Ask:
        return partial(_classify, _check_arguments(function, choice.model))

    model = function_model(choice, settings.function, ask_with, CallableDetector.NOUN)
    return as_detector(model, labels, settings)


def function_model(
    choice: ModelChoice,
    given: DetectorFunction | None,
    ask_with: Callable[[DetectorFunction], Ask],
    noun: str,
) -> CallableModel:
    """Wrap the function that `choice` names, or the `given` one, as a model."""
    function = _import(choice.model) if given is None else given
    ask, call = ask_with(function), partial(_call, function, choice.options.timeout)

    def attempt(request: Request) -> Reply:
        try:
            return ask(call, request)
        except (Exception, SystemExit) as error:
            # Its message may quote the post.
            raise FunctionError(f"The {noun} raised {_origin(error)}.") from None

    @contextmanager
    def connect() -> Iterator[Callable[[Request], Reply]]:
        # What the function prints must not end up in `--json`.
        with redirect_stdout(sys.stderr):
            yield attempt

    return CallableModel(
        deployment=Deployment(
            provider="python", model=choice.model, weights=_file_digest(function)
        ),
        connect=connect,
        concurrency=_DEFAULT_CONCURRENCY if inspect.iscoroutinefunction(function) else 1,
        identity=str(Path.cwd()) if given is None else _identity(function),
        retried=False,
    )


def _identity(function: DetectorFunction) -> str:
    """Tell apart functions that were passed in, which can share a name and a file."""
    for known, identity in _SEEN:
        if known == function:
            return identity
    _SEEN.append((function, uuid.uuid4().hex))
    return _SEEN[-1][1]


def _import(name: str) -> DetectorFunction:
    module_name, _, attribute = name.rpartition(":")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(part.isidentifier() for part in f"{module_name}.{attribute}".split(".")):
        raise InputError(
            "Name a function as python:module:function. For example, python:guard:classify runs "
            "classify() from guard.py in the current folder."
        )
    # An installed command does not look in the current folder, as `python` would.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            raise InputError(
                f"There is no module {module_name} in {here} or among the installed packages. Run "
                "the command in the module's folder, or add that folder to PYTHONPATH."
            ) from None
        raise InputError(f"Importing {module_name} raised {_origin(error)}: {error}") from error
    function: object = module
    for part in attribute.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        file = getattr(module, "__file__", None) or module_name
        raise InputError(f"{file} has no function named {attribute}.")
    return function


def _check_arguments(function: DetectorFunction, name: str) -> bool:
    """Check a function's signature, and return whether it takes `messages` after the text."""
    try:
        signature = inspect.signature(function)
        wants_chat = "messages" in list(signature.parameters)[1:]
        signature.bind("", **({"messages": []} if wants_chat else {}))
    except TypeError as error:
        raise InputError(
            f"{name} must take the text as its first argument, and can require no other except "
            f"`messages`: {error}."
        ) from None
    except ValueError:
        # Compiled functions need not declare their arguments.
        return False
    return wants_chat


def _file_digest(function: DetectorFunction) -> str | None:
    """Digest the function's file, so that an edit shows. Files that it imports are not covered."""
    with suppress(TypeError, OSError):
        source = Path(inspect.getfile(inspect.unwrap(function))).read_bytes()
        return f"sha256:{hashlib.sha256(source).hexdigest()}"
    return None


def _classify(wants_chat: bool, call: Callable[..., object], request: Request) -> Reply:
    payload, keywords = payload_of(request), {}
    if wants_chat:
        alone = [{"role": "user", "content": turn} for turn in payload["turns"]]
        keywords["messages"] = payload.get("messages", alone)
    return reply_with(call(payload["text"], **keywords))


def _call(
    function: DetectorFunction, timeout: float, /, *arguments: object, **keywords: object
) -> object:
    answer = function(*arguments, **keywords)
    if inspect.isawaitable(answer):
        return asyncio.run_coroutine_threadsafe(_awaited(answer, timeout), _loop()).result()
    return answer


async def _awaited(answer: Awaitable[object], timeout: float) -> object:
    try:
        async with asyncio.timeout(timeout):
            return await answer
    except SystemExit as error:
        # It would end the loop, and leave every caller waiting.
        raise RuntimeError from error


@cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


_STARTING = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    """Return the one event loop for all calls, since async clients stay bound to their loop."""
    with _STARTING:
        return _start_loop()


def _origin(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f" at {Path(frame.filename).name}, line {frame.lineno}"
    return type(error).__name__ + ("" if frame.filename.startswith("<frozen") else place)
