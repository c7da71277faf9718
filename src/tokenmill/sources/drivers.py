"""fsspec's drivers for buckets and URLs, made to try again and to fail in one line."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

import fsspec

from tokenmill.errors import InputError, TokenmillError
from tokenmill.sources.names import public_name

T = TypeVar("T")

_PAUSES = (0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
_PATIENCE = 120  # seconds after which no request is tried again, as drivers repeat some themselves
_SILENCE = 60  # seconds after which a web server is given up
_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_", "AZURE_")
_DENIALS = ("Forbidden", "unable to connect to account")  # gcsfs and adlfs give these no type


class _Driver(NamedTuple):
    package: str
    extra: str
    access: str  # how to get it


_WEB = _Driver("aiohttp", "http", "put the login into ~/.netrc, or download the file")
_DRIVERS = {
    "s3": _Driver(
        "s3fs", "s3", "set AWS_PROFILE or AWS's keys or, for a public bucket, FSSPEC_S3_ANON=true"
    ),
    "gs": _Driver("gcsfs", "gs", "log in with gcloud, or set GOOGLE_APPLICATION_CREDENTIALS"),
    "az": _Driver("adlfs", "az", "log in with az, and set AZURE_STORAGE_ACCOUNT_NAME"),
    "http": _WEB,
    "https": _WEB,
}

# Without a handler, each failed request's traceback is printed beside our one line about it.
for _library in ("gcsfs", "azure"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def ask(url: str, call: Callable[[Any], T]) -> T:
    """Calls `call` with the address's file system, and again after a fault that may pass."""
    name, scheme = public_name(url), url.partition("://")[0]
    if not (driver := _DRIVERS.get(scheme)):
        known = ", ".join(f"{scheme}://" for scheme in (*_DRIVERS, "hf"))
        raise InputError(f"{name}: only these kinds of address are read: {known}")
    if not find_spec(driver.package):
        raise InputError(
            f'{name} needs {driver.package}; install the extra: pip install ".[{driver.extra}]"'
        )
    settings = tuple(os.environ[key] for key in os.environ if key.startswith(_SETTINGS))
    pauses, deadline = iter(_PAUSES), time.monotonic() + _PATIENCE
    while True:
        try:
            return call(_filesystem(scheme, os.getpid(), settings))
        except TokenmillError:
            raise
        except Exception as error:  # each driver has errors of its own
            if refusal := _refusal(error, driver):
                _filesystem.cache_clear()  # so that a notebook's next call sees a new login
                raise InputError(f"{name}: {refusal}") from None
            if (pause := next(pauses, None)) is None or time.monotonic() > deadline:
                raise TokenmillError(
                    f"{name}: the transfer keeps failing ({_words(error)}); check the network, and "
                    "rerun to go on"
                ) from None
            time.sleep(pause)


@cache
def _filesystem(scheme: str, process: int, settings: tuple[str, ...]) -> Any:
    """The last two arguments only key the cache. A driver finds its credentials by itself."""
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if _DRIVERS[scheme] is _WEB:
        from aiohttp import ClientTimeout

        timeout = ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
        options["client_kwargs"] = {"auto_decompress": False, "trust_env": True, "timeout": timeout}
        options["headers"] = {"Accept-Encoding": "identity"}  # ranges count the stored bytes
    return fsspec.filesystem(scheme, **options)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    """HTTP's. Only Google's error has it as `code`, which in aiohttp is 400 for a cut answer."""
    if type(error).__name__ == "HttpError":
        return getattr(error, "code", None)
    return getattr(error, "status", None) or getattr(error, "status_code", None)


def _refusal(error: Exception, driver: _Driver) -> str | None:
    """What is wrong, if trying again cannot help."""
    causes = list(_causes(error))
    status = next(filter(None, map(_status, causes)), None)
    # The web driver calls a file missing whatever has kept it from finding out.
    is_missing = isinstance(error, FileNotFoundError) and not (driver is _WEB and causes[1:])
    if is_missing or status in (404, 410):
        return "no such file or folder"
    kinds = " ".join(type(cause).__name__ for cause in causes)
    if (
        status in (401, 403)
        or re.search("Permission|Credential|Authentication|Profile", kinds)
        or str(error).startswith(_DENIALS)
    ):
        return f"access is denied ({_words(error)}); {driver.access}"
    if status in (400, 405) or re.search("InvalidU[Rr][Ll]|ParamValidation|Certificate", kinds):
        return f"it cannot be asked for ({_words(error)}); check the address"
    return None


def _words(error: Exception) -> str:
    *_, cause = _causes(error)
    if status := _status(cause):
        return f"status {status}"
    return " ".join(public_name(str(cause) or type(cause).__name__).split())[:300]
