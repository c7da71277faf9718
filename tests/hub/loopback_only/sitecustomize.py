"""Keeps Python's sockets from every host but this one. It does not see those of native code.

conftest.py imports this, and puts its folder on PYTHONPATH, so each child Python runs it too.
"""

import os
import sys

LOG = "TOKENMILL_TEST_REFUSED_HOSTS"
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}


def check(event, args):
    if event in _LOOKUPS:
        host = args[0]
    elif event in _SENDS and isinstance(args[1], tuple):  # anything else is a Unix socket's path
        host = args[1][0]
    else:
        return
    if not _is_loopback(host):
        if LOG in os.environ:
            with open(os.environ[LOG], "a") as log:
                print(event, host, file=log)
        raise PermissionError(f"a test may reach only loopback, not {host}")


def _is_loopback(host):
    from ipaddress import ip_address

    name = os.fsdecode(host or "localhost")
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def assert_none_refused(log):
    refused = log.read_text()
    log.write_text("")
    assert not refused, f"the test tried to leave this machine:\n{refused}"


sys.addaudithook(check)
