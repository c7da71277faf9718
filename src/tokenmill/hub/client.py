"""Calls to the Hub's client, made to time out, to try again and to fail in one line."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from http.client import responses
from typing import Any, TypeVar
from urllib.parse import urlsplit

from huggingface_hub import constants, errors, get_session, get_token
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from tokenmill.errors import InputError, TokenmillError
from tokenmill.hub.compat import Fault, http, time_limits
from tokenmill.runtime.progress import Reporter

T = TypeVar("T")

LOG_IN = "run `hf auth login` or set HF_TOKEN"

_STRAY = f"the access token holds stray characters; {LOG_IN}"
_TIMEOUT = "TOKENMILL_HUB_TIMEOUT"
_PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)
_RATE_WINDOW = 300.0  # seconds over which the Hub counts requests
# Xet's errors are only text, with the status as its HTTP library words it.
_XET_REFUSAL = re.compile(r"\b40(2 Payment Required|3 Forbidden)\b")
_ACCOUNT_LIMIT = re.compile(r"quota|storage (limit|space)|billing|payment|upgrade", re.IGNORECASE)
_CLIENT_FAILURES = (http.error, errors.XetDownloadError, OSError, RuntimeError, ValueError)


class UnreachableError(TokenmillError):
    """The Hub gave no usable answer, so the request may or may not have been carried out."""

    def __init__(self, message: str, pause: float | None = 0.0) -> None:
        super().__init__(message)
        self.pause = pause  # the least wait before another try; None where that is pointless


class BusyError(UnreachableError):
    """The Hub is there, and asks us to come back."""


class NoRepositoryError(InputError):
    """There is no such repository, or it is private."""


def ask(subject: str, call: Callable[[], T], reporter: Reporter) -> T:
    """Makes a call that is safe to repeat, and repeats it after a fault that may pass."""
    # The client repeats some requests by itself. The deadline keeps the two from multiplying.
    deadline = time.monotonic() + 2 * timeout()
    pauses = iter(_PAUSES)
    while True:
        try:
            with session(subject, reporter):
                return call()
        except UnreachableError as error:
            pause = next(pauses, None)
            if pause is None or error.pause is None or time.monotonic() > deadline:
                raise
            pause = max(pause, error.pause)
            reporter.notice(f"{subject}: the Hub is busy or did not answer; waiting {pause:g} s")
            time.sleep(pause)
            deadline += pause


@contextmanager
def session(subject: str, reporter: Reporter) -> Iterator[None]:
    """Within this, requests time out, the client's warnings are notices, and errors are ours."""
    seconds = timeout()

    def limit(url: str) -> float:
        # The Hub gives itself 60 s for a commit, which is three times our default.
        return seconds * 4 if re.search(r"/api/.+/commit/", url) else seconds

    def pass_on(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            reporter.notice(_plain(record.getMessage()))
        return record.levelno < logging.WARNING

    with ExitStack() as undo:
        http.obey_time_limits()
        time_limits.append(limit)
        undo.callback(time_limits.remove, limit)
        for handler in logging.getLogger("huggingface_hub").handlers:
            handler.addFilter(pass_on)
            undo.callback(handler.removeFilter, pass_on)
        try:
            yield
        except _CLIENT_FAILURES as error:
            is_local = isinstance(error, OSError) and error.errno is not None  # a full disk, say
            if is_local or isinstance(error, TokenmillError):
                raise
            raise _explained(error, subject) from None


def send(method: str, route: str, **options: Any) -> None:
    """A request that not every release of the client can make. Call it within a `session`."""
    url = constants.ENDPOINT + route
    hf_raise_for_status(get_session().request(method, url, headers=build_hf_headers(), **options))


def timeout() -> float:
    """The seconds of silence after which a request is given up."""
    setting = os.environ.get(_TIMEOUT) or "20"
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", setting) or float(setting) == 0:
        raise InputError(f"{_TIMEOUT} must be a positive number of seconds, not {setting!r}")
    return float(setting)


def _explained(error: BaseException, subject: str) -> TokenmillError:
    cause = error
    while cause.__cause__ and not _is_from_request(cause):
        cause = cause.__cause__
    if (response := getattr(cause, "response", None)) is not None:
        return _refusal(cause, response, subject)
    hub = f"the Hub at {urlsplit(constants.ENDPOINT).hostname}"
    said = _plain(http.words(cause))
    match http.fault(cause) or cause:
        case RuntimeError() | OSError() | errors.XetDownloadError() if _XET_REFUSAL.search(
            str(cause)
        ):
            return TokenmillError(f"{subject}: the Hub refuses the transfer ({said})")
        case errors.LocalTokenNotFoundError():
            return InputError(f"{subject}: you are not logged in to the Hub; {LOG_IN}")
        case Fault.BAD_HEADER | UnicodeEncodeError():
            return InputError(f"{subject}: {_STRAY}")
        case errors.OfflineModeIsEnabled():
            return UnreachableError(
                f"{subject}: this needs the Hub, but HF_HUB_OFFLINE is set; unset it and rerun",
                pause=None,
            )
        case Fault.TIMEOUT:
            return UnreachableError(f"{subject}: {hub} timed out; rerun, or raise {_TIMEOUT}")
        case Fault.NO_CONNECTION:
            return UnreachableError(
                f"{subject}: cannot reach {hub} ({said}); check the network",
                pause=None,
            )
        case Fault.BROKEN_OFF | ConnectionError() | json.JSONDecodeError():
            return UnreachableError(
                f"{subject}: the exchange with {hub} broke off ({said}); "
                "check the network and rerun"
            )
        case ValueError() | FileNotFoundError():
            return InputError(f"{subject}: {said}")
    return TokenmillError(f"{subject}: the transfer failed ({said}); rerun")


def _is_from_request(error: BaseException) -> bool:
    """Whether an error is a request's own, and does not only report one."""
    return isinstance(error, http.error) and not isinstance(error, errors.LocalEntryNotFoundError)


def _refusal(error: BaseException, response: Any, subject: str) -> TokenmillError:
    status = response.status_code
    said = f"{status} {_plain(getattr(error, 'server_message', None) or responses.get(status, ''))}"
    match error:
        case errors.GatedRepoError():
            return InputError(
                f"{subject} is gated; accept its terms on the repository's page, then {LOG_IN}"
            )
        case errors.RepositoryNotFoundError():
            return NoRepositoryError(
                f"{subject}: repository not found; check the name or, if it is private, {LOG_IN}"
            )
        case errors.RevisionNotFoundError():
            return InputError(f"{subject}: revision not found; check the branch, tag or commit")
    if status == 401 and not (get_token() or "").isascii():  # 0.x sends some such tokens
        return InputError(f"{subject}: {_STRAY}")
    if status == 401:
        return InputError(f"{subject}: the Hub does not accept the access token; {LOG_IN}")
    if status == 402 or (status == 403 and _ACCOUNT_LIMIT.search(said)):
        return TokenmillError(f"{subject}: the Hub refuses ({said})")
    if status == 403:
        return InputError(
            f"{subject}: the Hub refuses ({said}); {LOG_IN}, with a token that has the right "
            "(publishing needs write access)"
        )
    if status == 429:
        return BusyError(
            f"{subject}: the Hub's rate limit is reached (429); rerun in a few minutes",
            pause=min(_asked_pause(response.headers), _RATE_WINDOW),
        )
    if status in (408, 409) or status >= 500:
        kind = BusyError if status < 500 else UnreachableError
        return kind(f"{subject}: the Hub answered {said}; rerun later")
    return TokenmillError(f"{subject}: the Hub answered {said}")


def _asked_pause(headers: Mapping[str, str]) -> float:
    # As in `"api";r=0;t=55`: no request remains for the next 55 s.
    if spent := re.search(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", "")):
        return float(spent[1])
    after = headers.get("Retry-After", "")
    return float(after) if after.isdecimal() else 0.0


def _plain(text: str) -> str:
    """Another program's words as one line, without the token or a link's signature."""
    if token := get_token():
        text = text.replace(token, "***")
    return " ".join(re.sub(r"(://[^\s?]+)\?\S+", r"\1", text).split())[:400]
