import threading
from contextlib import closing
from itertools import count

import pytest

from tokenmill.runtime.threads import ReadAhead


def test_reading_ahead_gives_every_item_before_the_error():
    def items():
        yield from range(100)
        raise OSError("torn")

    seen = []
    with (
        closing(ReadAhead(items(), lambda item: 1, 7)) as ahead,
        pytest.raises(OSError, match="torn"),
    ):
        seen.extend(ahead)
    assert seen == list(range(100))


def test_reading_ahead_keeps_to_its_room_and_stops_when_closed():
    made, before = count(), set(threading.enumerate())
    with closing(ReadAhead(made, lambda item: 10, 45)) as ahead:
        (maker,) = set(threading.enumerate()) - before
        assert next(iter(ahead)) == 0
        maker.join(0.2)  # time enough to run away
    maker.join(10)
    assert not maker.is_alive()
    assert next(made) <= 1 + 5
