import huggingface_hub
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenmill.errors import InputError
from tokenmill.hub.address import Address, parse

PAGE = "https://huggingface.co/datasets/a/b"


@pytest.mark.parametrize(
    ("location", "revision", "path"),
    [
        ("a/b", None, ""),
        ("hf://datasets/a/b/", None, ""),
        ("hf://datasets/a/b/c@d/*.txt", None, "c@d/*.txt"),
        ("a/b@v1/c d/e", "v1", "c d/e"),
        ("a/b@refs/pr/3/c", "refs/pr/3", "c"),
        ("a/b@one%2Ftwo/c", "one/two", "c"),
        (PAGE, None, ""),
        (f"{PAGE}/tree/main/", "main", ""),
        (
            f"{PAGE}/resolve/refs%2Fconvert%2Fparquet/c%20d?download=true",
            "refs/convert/parquet",
            "c d",
        ),
    ],
)
def test_an_address_is_read_and_written(location, revision, path):
    address = parse(location)
    assert address == Address("a/b", revision, path) == parse(str(address))


@pytest.mark.parametrize(
    "location",
    ["a", "hf://a/b", "hf://spaces/a/b", "a/b@", "a/b//c", "../b", "a/b@..", f"{PAGE}/settings"],
)
def test_anything_else_is_refused(location):
    with pytest.raises(InputError, match="is not a"):
        parse(location)


NAMES = st.sampled_from(["a", "B_1", "a.b", "a-", ".a", "a--b", "a b", "c.git", "x" * 97])
ENDS = st.lists(st.sampled_from(["/", "@", "@refs/pr/1", "/c", "v", "%2F", "*"]), max_size=4)


@pytest.mark.skipif(not hasattr(huggingface_hub, "parse_hf_uri"), reason="an old client")
@given(NAMES, ENDS)
def test_what_we_accept_means_the_same_to_the_client(name, ends):
    location = f"hf://datasets/user/{name}{''.join(ends)}"
    try:
        theirs = huggingface_hub.parse_hf_uri(location)
    except ValueError:
        with pytest.raises(InputError):
            parse(location)
    else:
        # It reads `@refs/pr/1v` as that revision and a path, and takes a leading slash.
        if not (theirs.revision or "").startswith("/") and theirs.revision != "refs/pr/1":
            assert parse(location) == Address(theirs.id, theirs.revision, theirs.path_in_repo)
