"""All that differs between the releases of `huggingface_hub` that we support.

0.x sends with `requests`, 1.x with `httpx`, and 2.x with `httpx2`. Private names are used only
on old releases, which no longer change.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors

# Untyped, as a type checker sees only the release that is installed.
_client: Any = huggingface_hub
_utils: Any = importlib.import_module("huggingface_hub.utils")
_downloads: Any = importlib.import_module("huggingface_hub.file_download")


class Fault(Enum):
    """Why a request got no answer."""

    BAD_HEADER = auto()
    TIMEOUT = auto()
    NO_CONNECTION = auto()
    BROKEN_OFF = auto()


# While it is not empty, the last entry gives the longest silence, in seconds, for a request's URL.
# It is not per thread, as the client uploads from threads of its own.
time_limits: list[Callable[[str], float]] = []


def _limited(asked: float | None, url: object) -> float | None:
    for limit in time_limits[-1:]:
        return min(asked or limit(str(url)), limit(str(url)))
    return asked


class _Requests:
    def __init__(self) -> None:
        self._errors = importlib.import_module("requests.exceptions")
        self._causes = importlib.import_module("urllib3.exceptions")
        self.error: type[Exception] = self._errors.RequestException

    def fault(self, error: BaseException) -> Fault | None:
        if not isinstance(error, self.error):
            return None
        cause = error.args[0] if error.args else None
        if isinstance(error, self._errors.InvalidHeader):
            return Fault.BAD_HEADER
        if isinstance(error, self._errors.Timeout) or isinstance(cause, self._causes.TimeoutError):
            return Fault.TIMEOUT
        is_unconnected = isinstance(cause, self._causes.MaxRetryError)
        return Fault.NO_CONNECTION if is_unconnected else Fault.BROKEN_OFF

    def words(self, error: BaseException) -> str:
        """An error's text, without the `repr` of each error that it wraps."""
        if isinstance(error, self.error) and error.args:
            return str(getattr(error.args[0], "reason", error.args[0]))
        return str(error)

    def obey_time_limits(self) -> None:
        # Each thread has a session of its own, and a new one after a broken connection.
        factory = _utils._http._GLOBAL_BACKEND_FACTORY
        if getattr(factory, "func", None) != self._session:
            _utils.configure_http_backend(functools.partial(self._session, factory))

    def _session(self, factory: Callable[[], Any]) -> Any:
        session = factory()
        send = session.send

        def send_in_time(request: Any, timeout: Any = None, **options: Any) -> Any:
            # The client looks only when it makes a session, and only if it is its own.
            if time_limits and constants.HF_HUB_OFFLINE:
                raise errors.OfflineModeIsEnabled(f"cannot reach {request.url} offline")
            steps = timeout if isinstance(timeout, tuple) else (timeout, timeout)
            return send(request, timeout=tuple(_limited(s, request.url) for s in steps), **options)

        session.send = send_in_time
        return session


class _Httpx:
    def __init__(self, module: str) -> None:
        self._httpx = importlib.import_module(module)
        self.error: type[Exception] = self._httpx.HTTPError

    def fault(self, error: BaseException) -> Fault | None:
        # Some of 1.x close their session when it cannot connect, and then try again with it.
        if isinstance(error, RuntimeError) and "client has been closed" in str(error):
            return Fault.NO_CONNECTION
        faults = {
            self._httpx.LocalProtocolError: Fault.BAD_HEADER,
            self._httpx.TimeoutException: Fault.TIMEOUT,
            self._httpx.ConnectError: Fault.NO_CONNECTION,
            self.error: Fault.BROKEN_OFF,
        }
        return next((fault for kind, fault in faults.items() if isinstance(error, kind)), None)

    def words(self, error: BaseException) -> str:
        return str(error)

    def obey_time_limits(self) -> None:
        # A hook, because the client overrides its session's time-out with None on many calls.
        hooks = _utils.get_session().event_hooks["request"]
        if self._limit not in hooks:
            hooks.append(self._limit)

    def _limit(self, request: Any) -> None:
        asked = request.extensions["timeout"]
        request.extensions["timeout"] = {step: _limited(asked[step], request.url) for step in asked}


_MAJOR = int(huggingface_hub.__version__.partition(".")[0])
http = _Requests() if _MAJOR == 0 else _Httpx("httpx" if _MAJOR == 1 else "httpx2")


@contextmanager
def without_progress_bars() -> Iterator[None]:
    were_shown = not _utils.are_progress_bars_disabled()
    _utils.disable_progress_bars()
    try:
        yield
    finally:
        if were_shown and _utils.are_progress_bars_disabled():
            _utils.enable_progress_bars()


def download(repo_id: str, path: str, bar: type, **options: Any) -> str:
    """`hf_hub_download`, with `bar` as the class of its progress bar."""
    fetch = functools.partial(_client.HfApi().hf_hub_download, repo_id, path, **options)
    if "tqdm_class" in inspect.signature(fetch).parameters:
        return str(fetch(tqdm_class=bar))
    earlier = _own_bar().set(bar)
    try:
        return str(fetch())
    finally:
        _own_bar().reset(earlier)


@functools.cache
def _own_bar() -> ContextVar[type]:
    """Releases up to 1.0 take no class. While this is set, they make that one all the same."""
    bar = ContextVar[type]("bar")
    usual = _downloads._get_progress_bar_context

    def make(**options: Any) -> Any:
        return bar.get()() if bar.get(None) else usual(**options)

    _downloads._get_progress_bar_context = make
    return bar
