"""The `linkfit` command. Nothing heavy is imported until its arguments have been read."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from linkfit.cli.arguments import as_options, parser
from linkfit.errors import ConvergenceError, InputError
from linkfit.present.sheet import printable

# What a shell reports for a process that SIGINT or SIGPIPE ends.
FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    try:
        arguments = parser().parse_args(argv)
        with warnings.catch_warnings():
            said: set[str] = set()
            warnings.showwarning = lambda message, *_: _say("warning", message, said)
            warnings.simplefilter("always", UserWarning)
            importlib.import_module(f"{__name__}.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except MemoryError:
        _say("error", "There is not enough memory. Use fewer terms or levels.", set())
        return FAILED
    except (InputError, ConvergenceError, ImportError, OSError) as error:
        _say("error", error, set())
        return FAILED
    return 0


def run() -> NoReturn:
    """Be the whole process: `main`, with a quick start and end."""
    status = FAILED
    # Registered first, this runs after every other clean-up, and skips only the freeing of memory.
    atexit.register(lambda: _leave(status))
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    sys.exit(status)


def _leave(status: int) -> NoReturn:
    try:
        sys.stdout.flush()
    finally:
        os._exit(status)


def _say(kind: str, message: object, said: set[str]) -> None:
    """Put a message on standard error, once, however many batches give it."""
    text = " ".join(as_options(str(message)).splitlines())
    if text not in said:
        said.add(text)
        print(f"linkfit: {kind}: {printable(text)}", file=sys.stderr)
