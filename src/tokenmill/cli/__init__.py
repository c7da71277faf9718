"""The command line: the only part of tokenmill that prints or exits.

Each command is a module with `configure(parser)` and `run(args, console)`. `run` imports what it
needs, so that `--help` stays quick, and returns the exit status or None for 0.
"""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from tokenmill.cli.console import Console
from tokenmill.cli.parser import parse, repeated_flags
from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.files import refuse_address

_WRONG_PATH = (
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.EACCES,
    errno.ELOOP,
    errno.ENAMETOOLONG,
)


def main(argv: Sequence[str]) -> int:
    console = Console()
    try:
        args = parse(argv)
        console = Console(quiet=args.quiet, as_json=args.json)
        for flag in repeated_flags(args):
            console.notice(f"{flag} takes one value, and was given several; the last one counts")
        refuse_address(getattr(args, "output", None))
        status = args.run(args, console) or 0
        sys.stdout.flush()
        return status
    except TokenmillError as error:
        console.error(error.message)
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "; make room on the disk and rerun" if is_full else ""
        console.error(f"{where}{error.strerror or error}{advice}")
        return 2 if error.errno in _WRONG_PATH else 1
    except MemoryError:
        console.error("out of memory; set --max-memory to what this machine can really give")
        return 1
    except KeyboardInterrupt:
        console.error("interrupted")
        return 128 + signal.SIGINT


def tune_interpreter() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that spin
    gc.set_threshold(200_000)  # a tokenizer is many small objects, and none is garbage
    sys.setswitchinterval(0.0002)  # so that a thread in Python never keeps the kernel's waiting


def run() -> NoReturn:
    tune_interpreter()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a token may not fit the locale
    status = main(sys.argv[1:])
    sys.stderr.flush()
    # Waits neither for a worker that is deep in the kernel nor for the interpreter's teardown.
    os._exit(status)
