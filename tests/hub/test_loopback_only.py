"""The guard is shown the events that a connection raises, so nothing is ever sent."""

import subprocess
import sys

import pytest
from hub.loopback_only.sitecustomize import assert_none_refused, check

ELSEWHERE = [
    ("socket.connect", (None, ("192.0.2.1", 443))),
    ("socket.connect", (None, ("2001:db8::1", 443, 0, 0))),
    ("socket.sendto", (None, ("192.0.2.1", 53))),
    ("socket.getaddrinfo", ("hub.invalid", 443, 0, 0, 0)),
    ("socket.getaddrinfo", (b"127.0.0.1.invalid", 443, 0, 0, 0)),
]


@pytest.mark.parametrize(("event", "args"), ELSEWHERE)
def test_another_host_is_refused_and_fails_the_test(event, args, refused_hosts):
    with pytest.raises(PermissionError, match="only loopback"):
        sys.audit(event, *args)
    with pytest.raises(AssertionError, match="tried to leave"):
        assert_none_refused(refused_hosts)


def test_a_child_process_is_guarded_too(refused_hosts):
    event, args = ELSEWHERE[0]
    script = f"import sys; sys.audit({event!r}, *{args!r})"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "only loopback" in done.stderr
    with pytest.raises(AssertionError, match=r"192\.0\.2\.1"):
        assert_none_refused(refused_hosts)


def test_loopback_passes(refused_hosts):
    for address in [("127.0.0.1", 80), ("::1", 80, 0, 0), ("localhost", 80), "/a/unix/socket"]:
        check("socket.connect", (None, address))
    assert refused_hosts.read_text() == ""
