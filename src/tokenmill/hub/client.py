"""Calls to the Hub's client, made to time out, to try again and to fail in one line."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from huggingface_hub import constants, errors, get_session, get_token
from huggingface_hub.utils import httpx, parse_ratelimit_headers  # type: ignore[attr-defined]

from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.progress import Reporter

T = TypeVar("T")

LOG_IN = "run `hf auth login` or set HF_TOKEN"

_TIMEOUT = "TOKENMILL_HUB_TIMEOUT"
_PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)
_RATE_WINDOW = 300.0  # seconds over which the Hub counts requests
# Xet's errors are only text, with the status as its HTTP library words it.
_XET_REFUSAL = re.compile(r"\b40(2 Payment Required|3 Forbidden)\b")
_ACCOUNT_LIMIT = re.compile(r"quota|storage (limit|space)|billing|payment|upgrade", re.IGNORECASE)
_CLIENT_FAILURES = (
    httpx.HTTPError,
    errors.RevisionResolutionError,
    errors.XetDownloadError,
    OSError,
    RuntimeError,
    ValueError,
)


class UnreachableError(TokenmillError):
    """The Hub gave no usable answer, so the request may or may not have been carried out."""

    def __init__(self, message: str, pause: float | None = 0.0) -> None:
        super().__init__(message)
        self.pause = pause  # the least wait before another try; None where that is pointless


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

    # A hook, because the client overrides its session's time-out with None on many calls.
    def limit(request: httpx.Request) -> None:
        # The Hub gives itself 60 s for a commit, which is three times our default.
        most = seconds * 4 if re.search(r"/api/.+/commit/", request.url.path) else seconds
        asked = request.extensions["timeout"]
        request.extensions["timeout"] = {step: min(asked[step] or most, most) for step in asked}

    def pass_on(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            reporter.notice(_plain(record.getMessage()))
        return record.levelno < logging.WARNING

    with ExitStack() as undo:
        hooks = get_session().event_hooks["request"]
        hooks.append(limit)
        undo.callback(hooks.remove, limit)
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


def timeout() -> float:
    """The seconds of silence after which a request is given up."""
    setting = os.environ.get(_TIMEOUT) or "20"
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", setting) or float(setting) == 0:
        raise InputError(f"{_TIMEOUT} must be a positive number of seconds, not {setting!r}")
    return float(setting)


def _explained(error: BaseException, subject: str) -> TokenmillError:
    cause = error
    while cause.__cause__ and not isinstance(cause, httpx.HTTPError):
        cause = cause.__cause__
    hub = f"the Hub at {httpx.URL(constants.ENDPOINT).host}"
    match cause:
        case errors.HfHubHTTPError():
            return _refusal(cause, subject)
        case RuntimeError() | OSError() | errors.XetDownloadError() if _XET_REFUSAL.search(
            str(cause)
        ):
            return TokenmillError(f"{subject}: the Hub refuses the transfer ({_plain(str(cause))})")
        case errors.LocalTokenNotFoundError():
            return InputError(f"{subject}: you are not logged in to the Hub; {LOG_IN}")
        case httpx.LocalProtocolError() | UnicodeEncodeError():
            return InputError(f"{subject}: the access token holds stray characters; {LOG_IN}")
        case errors.OfflineModeIsEnabled():
            return UnreachableError(
                f"{subject}: this needs the Hub, but HF_HUB_OFFLINE is set; unset it and rerun",
                pause=None,
            )
        case httpx.TimeoutException():
            return UnreachableError(f"{subject}: {hub} timed out; rerun, or raise {_TIMEOUT}")
        case httpx.ConnectError():
            return UnreachableError(
                f"{subject}: cannot reach {hub} ({_plain(str(cause))}); check the network",
                pause=None,
            )
        case httpx.HTTPError() | ConnectionError() | json.JSONDecodeError():
            return UnreachableError(
                f"{subject}: the exchange with {hub} broke off ({_plain(str(cause))}); "
                "check the network and rerun"
            )
        case ValueError() | FileNotFoundError():
            return InputError(f"{subject}: {_plain(str(cause))}")
    return TokenmillError(f"{subject}: the transfer failed ({_plain(str(cause))}); rerun")


def _refusal(error: errors.HfHubHTTPError, subject: str) -> TokenmillError:
    status = error.response.status_code
    said = f"{status} {_plain(error.server_message or error.response.reason_phrase)}"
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
        return UnreachableError(
            f"{subject}: the Hub's rate limit is reached (429); rerun in a few minutes",
            pause=min(_asked_pause(error.response), _RATE_WINDOW),
        )
    if status in (408, 409) or status >= 500:
        return UnreachableError(f"{subject}: the Hub answered {said}; rerun later")
    return TokenmillError(f"{subject}: the Hub answered {said}")


def _asked_pause(response: httpx.Response) -> float:
    if (rate := parse_ratelimit_headers(response.headers)) and rate.remaining == 0:
        return rate.reset_in_seconds
    after = response.headers.get("Retry-After", "")
    return float(after) if after.isdecimal() else 0.0


def _plain(text: str) -> str:
    """Another program's words as one line, without the token or a link's signature."""
    if token := get_token():
        text = text.replace(token, "***")
    return " ".join(re.sub(r"(://[^\s?]+)\?\S+", r"\1", text).split())[:400]
