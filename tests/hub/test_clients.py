"""What each release of the client does in its own way."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hub_server import Reply, hub_fixture  # noqa: F401
from huggingface_hub import HfApi, utils

from tokenmill.hub.address import parse
from tokenmill.hub.client import UnreachableError, session
from tokenmill.hub.compat import without_progress_bars
from tokenmill.hub.snapshot import Snapshot, download_if_present
from tokenmill.runtime.progress import Reporter

REPO = "someone/texts"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # our notices


def test_a_download_reports_to_us_and_draws_nothing(hub, capfd):
    hub.write(REPO, {"a.bin": bytes(3_000_000)})
    steps = []
    assert download_if_present(REPO, "a.bin", steps.append, repo_type="dataset")
    assert sum(steps) == 3_000_000
    assert "a.bin" not in capfd.readouterr().err
    assert download_if_present(REPO, "b.bin", steps.append, repo_type="dataset") is None


def test_the_time_limit_reaches_other_threads_and_ends_with_the_session(hub, monkeypatch):
    monkeypatch.setenv("TOKENMILL_HUB_TIMEOUT", "0.1")
    hub.fail("whoami", lambda: hub.closing.wait(0.5), times=2)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(UnreachableError, match="timed out"), session(REPO, Reporter()):
            pool.submit(HfApi().whoami).result()
        assert pool.submit(HfApi().whoami).result()


def test_a_rate_limit_is_waited_out_and_never_answered_from_the_cache(hub):
    hub.write(REPO, {"a": b"old"})
    Snapshot.pin(parse(REPO), Reporter())
    newer = hub.write(REPO, {"a": b"new"})
    hub.fail("texts$", Reply(429, headers={"RateLimit": '"api";r=0;t=55'}))
    assert Snapshot.pin(parse(REPO), Reporter()).commit == newer
    assert hub.pauses == [55]


def test_progress_bars_come_back():
    before = utils.are_progress_bars_disabled()
    with without_progress_bars():
        assert utils.are_progress_bars_disabled()
    assert utils.are_progress_bars_disabled() == before
