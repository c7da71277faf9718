import hashlib
import json
import re
import shutil
import subprocess
import sys
import threading
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hub_server import READ_TOKEN, WRITE_TOKEN, Drop, Reply, hub_fixture  # noqa: F401
from msgspec import structs
from support import COMMAND, snapshot, tokenmill, write_corpus

from tokenmill import InputError, build_dataset, limits, publish_dataset
from tokenmill.build import hub_limits
from tokenmill.cli import main
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import read_manifest
from tokenmill.runtime.record import FileRecord

REPO = "tester/tales"
IDS = "tokenized/tales_train_ids.npy"
COMMIT = "POST .*/commit/"
WRITES = "PUT|/commit/|/preupload/|/batch|/branch/|/tag/"


def build_arguments(root, name, *flags, valid="valid.txt"):
    sources = ["--train", root / "train.txt", "--valid", root / valid]
    return ["build", *map(str, [*sources, "--name", name, "--vocab-size", 300, *flags])]


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """A dataset; the same with another validation split; and one that shares no array with it."""
    root = tmp_path_factory.mktemp("builds")
    for seed, name in enumerate(["train", "valid", "other"]):
        write_corpus(root / f"{name}.txt", 100, seed)
    for folder, arguments in {
        "old": build_arguments(root, "tales"),
        "new": build_arguments(root, "tales", valid="other.txt"),
        "sharded": build_arguments(root, "parts", "--shard-tokens", 5000),
    }.items():
        assert main([*arguments, "-q", "-o", str(root / folder)]) == 0
    return root


@pytest.fixture
def folder(builds, tmp_path):
    return shutil.copytree(builds / "old", tmp_path / "out")


@pytest.fixture
def publish(hub, capsys):
    def run(folder, *flags, repo=REPO, status=0):
        capsys.readouterr()
        ended = main(["publish", str(folder), repo, *flags])
        out, err = capsys.readouterr()
        assert ended == status, out + err
        assert "hf_made_up" not in out + err
        assert "signature" not in out + err
        assert all(line.startswith(("note: ", "error: ")) for line in err.splitlines()), err
        return out + err

    return run


def assert_holds(hub, folder, revision="main", others=()):
    """The revision is that folder's dataset, whole, and matches its own manifest."""
    remote, local = hub.read(REPO, revision), snapshot(folder)
    assert remote.keys() == {*local, ".gitattributes", *others}
    assert {path for path in local if local[path] != remote[path]} == {"README.md", manifest.PATH}
    for path, record in json.loads(remote[manifest.PATH])["files"].items():
        assert record["sha256"] == hashlib.sha256(remote[path]).hexdigest()
        assert record["bytes"] == len(remote[path])


def our_commits(hub):
    return hub.repos[REPO].messages.count("Publish with tokenmill")


def rewrite_manifest(folder, **changes):
    path = folder / manifest.PATH
    path.write_bytes(structs.replace(read_manifest(path), **changes).to_bytes())


def test_one_commit_holds_the_dataset_and_the_folder_stays_as_it_is(hub, publish, folder):
    before = snapshot(folder)
    said = publish(folder, "--message", "First")
    assert_holds(hub, folder)
    assert snapshot(folder) == before
    assert hub.repos[REPO].messages == ["initial commit", "First"]
    card = hub.read(REPO)["README.md"].decode()
    assert f'"{REPO}"' in card
    assert "USER/REPO" not in card
    url = f"{hub.url}/datasets/{REPO}/commit/{hub.repos[REPO].branches['main']}"
    assert said.index(f"add     {IDS}") < said.index(f"published {url}")


READER = """
import json, re, sys
import datasets
from huggingface_hub import hf_hub_download

repo, commit = sys.argv[1:]
card = open(hf_hub_download(repo, "README.md", repo_type="dataset"), encoding="utf-8").read()
for code in re.findall(r"```python\\n(.*?)```", card, re.S)[:2]:
    exec(code)
preview = datasets.load_dataset(repo, revision=commit)
assert isinstance(tokens, np.memmap) and "tokenmill" not in sys.modules
rows = {split: rows[0]["text"] for split, rows in preview.items()}
print(json.dumps([tokens.tolist(), x.tolist(), y.tolist(), rows]))
"""


@pytest.mark.slow
@pytest.mark.integration
def test_build_publishes_and_a_reader_needs_only_the_card(hub, builds, tmp_path):
    said = tokenmill(*build_arguments(builds, "tales"), "-o", tmp_path / "out", "--publish", REPO)
    commit = hub.repos[REPO].branches["main"]
    assert commit in said.stdout
    reader = [sys.executable, "-c", READER, REPO, commit]
    done = subprocess.run(reader, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tokens, x, y, rows = json.loads(done.stdout)
    built = np.load(tmp_path / "out" / IDS)
    assert tokens == built.tolist()
    for inputs, targets in zip(x, y, strict=True):
        assert inputs[1:] == targets[:-1]
        assert np.array([*inputs, targets[-1]], built.dtype).tobytes() in built.tobytes()
    for split, source in {"train": "train.txt", "validation": "valid.txt"}.items():
        assert rows[split][:20]
        assert (builds / source).read_text().startswith(rows[split][:20])


def test_build_checks_the_right_to_write_before_it_builds(hub, builds, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", READ_TOKEN)
    out = tmp_path / "out"
    assert main([*build_arguments(builds, "tales"), "-o", str(out), "--publish", REPO]) == 2
    assert not snapshot(out)


def test_an_unchanged_build_uploads_nothing_and_makes_no_commit(hub, publish, builds, folder):
    publish(folder)
    hub.requests.clear()
    assert main([*build_arguments(builds, "tales"), "-q", "-o", str(folder)]) == 0
    assert "already up to date" in publish(folder)
    assert not hub.seen(WRITES)


def test_only_changed_files_are_uploaded(hub, publish, builds):
    publish(builds / "old")
    plan = json.loads(publish(builds / "new", "--json", "--quiet"))["plan"]
    old, new = snapshot(builds / "old"), snapshot(builds / "new")
    assert plan["changed"].keys() == {path for path in new if new[path] != old[path]}
    assert IDS not in plan["changed"]
    assert_holds(hub, builds / "new")


def test_stale_files_go_and_the_owners_stay(hub, publish, builds):
    publish(builds / "old")
    own = {"notes.md": b"mine", "tokenized/extra.npy": b"mine too"}
    hub.write(REPO, {**own, "tokenized/tales_valid_ids.npy": None})
    assert f"remove  {IDS}" in publish(builds / "sharded", "--force")
    assert_holds(hub, builds / "sharded", others=own)
    assert our_commits(hub) == 2


def test_a_dry_run_changes_nothing(hub, publish, builds):
    flags = ["--dry-run", "--revision", "next", "--tag", "v1"]
    assert f"add     {IDS}" in publish(builds / "old", *flags)
    assert not hub.repos
    publish(builds / "old")
    hub.requests.clear()
    assert f"remove  {IDS}" in publish(builds / "sharded", "--force", *flags)
    assert not hub.seen(f"{WRITES}|/create")
    assert not snapshot(hub.env["HF_HOME"])


def test_a_bare_name_goes_to_the_users_namespace(hub, publish, folder):
    publish(folder, repo="tales")
    assert REPO.encode() in hub.read(REPO)["README.md"]


@pytest.mark.parametrize("flags", [[], ["--private"], ["--public"]])
def test_a_new_repository_is_private_unless_public_is_asked(hub, publish, builds, folder, flags):
    is_private = flags != ["--public"]
    said = publish(folder, *flags)
    assert f"the repository is {'private' if is_private else 'public'} (" in said
    build = [*build_arguments(builds, "tales"), "-o", str(folder), "--publish", "tester/built"]
    assert main([*build, *flags]) == 0
    keywords = {flag.removeprefix("--"): True for flag in flags}
    assert publish_dataset(folder, "tester/called", **keywords).private == is_private
    assert [repo.private for repo in hub.repos.values()] == [is_private] * 3


def test_an_existing_repository_keeps_its_visibility(hub, publish, folder):
    hub.create(REPO, private=True)
    assert "the repository is private" in publish(folder, "--public")
    hub.create("tester/open")
    assert "the repository is public" in publish(folder, repo="tester/open")
    assert "not both" in publish(folder, "--public", "--private", status=2)


def test_a_failed_build_leaves_no_repository(hub, tmp_path):
    with pytest.raises(InputError, match="absent"):
        build_dataset(tmp_path / "out", train=tmp_path / "absent.txt", vocab_size=300, publish=REPO)
    assert not hub.repos


def test_another_users_name_is_refused_at_once(hub, publish, folder):
    assert "only under tester" in publish(folder, repo="testr/tales", status=2)


def test_private_refuses_a_public_repository(hub, publish, folder):
    hub.create("tester/open")
    assert "is public" in publish(folder, "--private", repo="tester/open", status=2)
    assert hub.read("tester/open").keys() == {".gitattributes"}


def test_a_revision_is_a_branch_that_is_made_if_absent(hub, publish, builds):
    publish(builds / "old")
    publish(builds / "sharded", "--force", "--revision", "next/try")
    assert_holds(hub, builds / "old")
    assert_holds(hub, builds / "sharded", "next/try")
    publish(builds / "old", "--revision", "same")
    assert hub.repos[REPO].branches["same"] == hub.repos[REPO].branches["main"]


def test_a_tag_names_the_commit_and_never_moves(hub, publish, builds):
    hub.fail("/tag/", Drop(), after=True)
    publish(builds / "old", "--tag", "v1")
    publish(builds / "old", "--tag", "v1")
    publish(builds / "old", "--tag", "also")
    hub.requests.clear()
    assert "choose another --tag" in publish(builds / "new", "--tag", "v1", status=2)
    assert "name a branch" in publish(builds / "new", "--revision", "v1", status=2)
    assert "another --tag" in publish(builds / "new", "--revision", "b", "--tag", "b", status=2)
    assert not hub.seen(WRITES)
    repo = hub.repos[REPO]
    assert repo.tags == dict.fromkeys(["v1", "also"], repo.branches["main"])


def test_a_tag_that_is_taken_meanwhile_is_reported(hub, publish, folder):
    repo = hub.create(REPO)
    hub.fail(COMMIT, lambda: repo.tags.update(v1=repo.branches["main"]))
    assert "is published, but the tag v1" in publish(folder, "--tag", "v1", status=1)


@pytest.mark.parametrize(
    ("repo", "flags", "words"),
    [
        ("a/b/c", [], "write USER/REPO"),
        ("tester/two words", [], "USER/REPO"),
        (REPO, ["--tag", "v 1"], "git allows"),
        (REPO, ["--revision", "a" * 40], "git allows"),
    ],
)
def test_a_bad_name_is_refused(hub, publish, folder, repo, flags, words):
    assert words in publish(folder, *flags, repo=repo, status=2)
    assert not hub.repos


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "status", "words"),
    [
        (lambda out: (out / manifest.PATH).unlink(), 2, "not a finished build"),
        (lambda out: rewrite_manifest(out, verified=False), 2, "--no-verify"),
        (lambda out: (out / IDS).unlink(), 1, f"{IDS} is in the manifest, but missing"),
        (lambda out: (out / "README.md").write_text("edited"), 1, "README.md does not match"),
        (lambda out: flip_last_byte(out / IDS), 1, f"{IDS} does not match"),
    ],
)
def test_an_unsound_folder_is_refused(hub, publish, folder, damage, status, words):
    damage(folder)
    assert words in publish(folder, status=status)
    assert not hub.repos


def test_a_file_that_changes_during_the_upload_is_not_committed(hub, publish, folder):
    hub.fail("/preupload/", lambda: flip_last_byte(folder / IDS))
    # An older client hashes before the upload, so that the Hub is the one to notice.
    assert re.search(f"({IDS}|the upload) does not match", publish(folder, status=1))
    assert not hub.seen(COMMIT)


def test_a_file_too_large_for_the_hub_names_shard_tokens(hub, publish, folder, monkeypatch):
    monkeypatch.setattr(limits, "HUB_FILE_BYTES", (folder / IDS).stat().st_size - 1)
    assert "--shard-tokens" in publish(folder, status=2)
    assert not hub.requests


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_crowded_folder_is_refused_before_any_request(hub, publish, folder, flags):
    listed = read_manifest(folder / manifest.PATH)
    shards = {f"tokenized/more_{number}.npy": listed.files[IDS] for number in range(9995)}
    full = listed.files | shards | {f"tokenized/llmc/{name}": listed.files[IDS] for name in "ab"}
    assert hub_limits.obstacle(structs.replace(listed, files=full)) is None
    rewrite_manifest(folder, files=full | {"tokenized/last.npy": listed.files[IDS]})
    assert "tokenized/ has 10,001; build with a larger" in publish(folder, *flags, status=2)
    assert not hub.requests


def test_shards_that_will_surely_crowd_the_folder_are_refused_by_their_text():
    hub_limits.check_planned([(48_000_000, 1000), (10**12, None)])
    with pytest.raises(InputError, match="would get some 12,002"):
        hub_limits.check_planned([(48_000_000, 1000)] * 2)


def test_a_large_commit_names_the_shard_size_that_avoids_it(hub, publish, builds, tmp_path):
    def said_with(shard_tokens):
        arguments = build_arguments(builds, "tales", "--shard-tokens", shard_tokens)
        assert main([*arguments, "-q", "-o", str(tmp_path / "out")]) == 0
        return publish(tmp_path / "out", "--dry-run")

    size = re.search(r"note: .* more than 100 .* --shard-tokens (\w+)", said_with(300))[1]
    assert "more than 100" not in said_with(size)


@pytest.mark.parametrize("status", [402, 403])
@pytest.mark.parametrize("step", ["/batch", COMMIT])
def test_a_full_quota_is_given_in_the_servers_words(hub, publish, folder, status, step):
    reason = "Private repository storage limit reached"
    hub.fail(step, Reply(status, body={"error": reason}), times=99)
    said = publish(folder, status=1)
    assert reason in said
    assert "login" not in said
    assert len(hub.seen(step)) == 1


@pytest.mark.parametrize("kind", [ConnectionError, RuntimeError])
@pytest.mark.parametrize("status", ["402 Payment Required", "403 Forbidden"])
def test_a_refusal_from_xet_is_not_tried_again(hub, publish, folder, monkeypatch, kind, status):
    def refuse(*args, **options):
        raise kind(f"Network error: Request error: HTTP status client error ({status})")

    monkeypatch.setattr("huggingface_hub.HfApi.preupload_lfs_files", refuse)
    said = publish(folder, status=1)
    assert status in said
    assert "check the network" not in said
    assert not hub.pauses


def test_a_republish_says_first_what_it_breaks(hub, publish, builds, tmp_path):
    assert "old ids" not in publish(builds / "old") + publish(builds / "new")
    commit = hub.repos[REPO].branches["main"]
    larger = tmp_path / "larger"
    assert main([*build_arguments(builds, "tales", "--vocab-size", 310), "-o", str(larger)]) == 0
    for folder, words in (
        (larger, "changes the tokenizer of tales"),
        (builds / "sharded", "removes the corpus tales"),
    ):
        first = publish(folder, "--dry-run", "--force").splitlines()[1]
        assert all(part in first for part in (words, "old ids no longer match", commit))
    hub.fail("/preupload", Reply(400))
    assert "note: this changes the tokenizer" in publish(larger, status=1)  # before the upload


def test_a_dataset_of_release_0_1_is_published(hub, publish):
    stored = Path(__file__).parents[1] / "data/format-1"
    publish(stored)
    assert_holds(hub, stored)
    assert main(["verify", f"hf://datasets/{REPO}"]) == 0


def test_a_card_that_the_hub_refuses_stops_the_upload(hub, publish, folder):
    rewrite_manifest(folder, about=manifest.About(license="made-up"))
    assert "correct the recipe's license" in publish(folder, status=2)
    assert not hub.repos


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("token", "words"),
    [
        ("", "not logged in"),
        ("hf_made_up_and_revoked", "does not accept"),
        ("hf_made_up_é", "stray characters"),
        (READ_TOKEN, "needs write access"),
    ],
)
def test_a_token_that_cannot_write_is_explained_first(
    hub, publish, folder, monkeypatch, token, words, exists
):
    if exists:
        hub.create(REPO)
    monkeypatch.setenv("HF_TOKEN", token)
    flip_last_byte(folder / IDS)  # which only the long work of hashing would find
    said = publish(folder, status=2)
    assert words in said
    assert "`hf auth login` or set HF_TOKEN" in said
    assert not hub.seen(WRITES)


def test_the_token_is_kept_out_of_a_servers_words(hub, publish, folder):
    hub.fail("/auth-check", Reply(403, body={"error": f"{WRITE_TOKEN} is\nsuspended"}))
    assert "*** is suspended" in publish(folder, status=2)


def licence_on(hub):
    return re.search(r"^license: (.*)", hub.read(REPO)["README.md"].decode(), re.MULTILINE)[1]


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        (b"---\nlicense: mit\n---\n", "mit"),
        (b"\xef\xbb\xbf---\r\nlicense:\r\n- mit\r\ntags: [a]\r\n---", "mit"),
        (b"---\n---\n\n", "unknown"),
    ],
)
def test_a_card_of_only_front_matter_is_replaced_and_its_licence_kept(
    hub, publish, builds, card, licence
):
    hub.write(REPO, {"README.md": card, "LICENSE.txt": b"terms"})
    publish(builds / "old")
    assert "already up to date" in publish(builds / "old")
    publish(builds / "new")
    assert_holds(hub, builds / "new", others=["LICENSE.txt"])
    assert licence_on(hub) == licence


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("README.md", b"Our corpus."),
        ("README.md", b"---\nlicense: mit\n---\n# Our corpus\n"),
        ("README.md", b"---\nconfigs: [{config_name: theirs}]\n---\n"),
        ("README.md", b"---\na: [\n---\n"),
        (IDS, b"theirs"),
    ],
)
@pytest.mark.parametrize("is_edit", [False, True])
def test_what_someone_wrote_is_replaced_only_by_force(hub, publish, folder, path, content, is_edit):
    if is_edit:
        publish(folder)
    hub.write(REPO, {path: content})
    hub.requests.clear()
    for flags in ([], ["--dry-run"]):
        assert re.search(f"{path}.* tokenmill did not.*--force", publish(folder, *flags, status=2))
    assert not hub.seen(WRITES)
    publish(folder, "--force")
    assert_holds(hub, folder)


def test_another_corpus_is_removed_only_by_force(hub, publish, builds, tmp_path, cli):
    publish(builds / "old")
    assert re.search("the corpus tales.*--force", publish(builds / "sharded", status=2))
    build = [*build_arguments(builds, "parts"), "-o", tmp_path / "out", "--publish", REPO]
    assert "--force" in cli(*build, status=2).err
    assert not snapshot(tmp_path / "out")
    assert_holds(hub, builds / "old")


@pytest.mark.parametrize("ours", ["apache-2.0", "unknown"])
def test_another_licence_is_replaced_only_by_force(hub, publish, folder, ours):
    rewrite_manifest(folder, about=manifest.About(license="mit"))
    publish(folder)
    rewrite_manifest(folder, about=manifest.About(license=ours))
    assert re.search(f"licence mit, .* is {ours}.*--force", publish(folder, status=2))
    publish(folder, "--force")
    assert licence_on(hub) == ours


@pytest.mark.parametrize("path", ["../outside", ".gitattributes", "notes.md"])
def test_a_remote_manifest_cannot_direct_a_removal_elsewhere(hub, publish, folder, path):
    publish(folder)
    listed = json.loads(hub.read(REPO)[manifest.PATH])
    listed["files"][path] = {"sha256": "0" * 64, "bytes": 4}
    hub.write(REPO, {manifest.PATH: json.dumps(listed).encode(), "notes.md": b"mine"})
    said = publish(folder, status=2)
    assert re.search(f"hf://datasets/{REPO}@.* outside the dataset's own folders", said)
    publish(folder, "--force")
    assert_holds(hub, folder, others=["notes.md"])


def test_a_gitignore_on_the_hub_drops_no_file(hub, publish, folder):
    hub.write(REPO, {".gitignore": b"*.npy\nbuild/*\n"})
    publish(folder)
    assert_holds(hub, folder, others=[".gitignore"])


def test_a_commit_that_lacks_a_file_is_no_success(hub, publish, folder):
    hub.fail(COMMIT, lambda: hub.repos[REPO].tree().pop(IDS), after=True)
    assert f"the Hub left {IDS} out" in publish(folder, status=1)


STEPS = "whoami auth-check revision refs tree resolve valid preupload batch storage commit"


@pytest.mark.parametrize("after", [False, True], ids=["refused", "reply lost"])
@pytest.mark.parametrize("fault", [Reply(429), Reply(502, body=b"<html>"), Drop()], ids=repr)
def test_a_passing_fault_at_every_step_costs_no_second_commit(hub, publish, builds, fault, after):
    publish(builds / "old")
    for step in STEPS.split():
        # A download is an answer that leaves no "after".
        hub.fail(f"/{step}", fault, after=after and step != "resolve")
    publish(builds / "new")
    assert not any(fault.times for fault in hub.faults)
    assert_holds(hub, builds / "new")
    assert our_commits(hub) == 2


def test_a_rate_limit_is_waited_out_for_as_long_as_the_hub_asks(hub, publish, folder):
    hub.fail(COMMIT, Reply(429, headers={"Retry-After": "70"}))
    hub.fail(COMMIT, Reply(429, headers={"RateLimit": '"api";r=0;t=55'}))
    publish(folder)
    assert hub.pauses == [70, 55]


@pytest.mark.parametrize("fault", [Reply(429), Reply(503), Reply(409), Drop()], ids=repr)
def test_a_lasting_fault_leaves_the_old_dataset(hub, publish, builds, fault):
    publish(builds / "old")
    hub.fail(COMMIT, fault, times=99)
    assert "rerun" in publish(builds / "new", status=1).splitlines()[-1]
    assert_holds(hub, builds / "old")
    hub.faults.clear()
    publish(builds / "new")
    assert_holds(hub, builds / "new")
    assert our_commits(hub) == 2


def test_after_one_failed_upload_a_rerun_sends_only_the_rest(hub, publish, folder):
    hub.fail(f"PUT /storage/{FileRecord.of(folder / IDS).sha256}", Reply(500), times=999)
    publish(folder, status=1)
    assert hub.read(REPO).keys() == {".gitattributes"}
    assert hub.uploads
    hub.faults.clear()
    publish(folder)
    assert_holds(hub, folder)
    hashes = Counter(FileRecord.of(path).sha256 for path in folder.rglob("*") if path.is_file())
    assert Counter(hub.uploads) <= hashes


def test_another_writers_commit_stops_ours(hub, publish, builds):
    publish(builds / "old")
    hub.fail("/preupload/", lambda: hub.write(REPO, {"notes.md": b"theirs"}))
    assert "someone else committed" in publish(builds / "new", status=1)
    assert_holds(hub, builds / "old", others=["notes.md"])
    publish(builds / "new")
    assert_holds(hub, builds / "new", others=["notes.md"])
    assert our_commits(hub) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "after", "holds"),
    [("PUT", False, "old"), (COMMIT, False, "old"), (COMMIT, True, "new")],
)
@pytest.mark.integration
def test_a_kill_leaves_one_whole_dataset(hub, publish, builds, tmp_path, step, after, holds):
    publish(builds / "old")
    reached = threading.Event()
    hub.fail(step, lambda: (reached.set(), hub.stall()), after=after)
    with subprocess.Popen([*COMMAND, "publish", builds / "new", REPO, "-q"]) as process:
        was_reached = reached.wait(120)
        process.kill()
    assert was_reached
    assert_holds(hub, builds / holds)
    publish(builds / "new")
    assert_holds(hub, builds / "new")
    assert our_commits(hub) == 2


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.parametrize("step", ["/whoami", "/tree/", "PUT", COMMIT])
def test_a_stalled_server_ends_in_a_time_out(hub, publish, folder, monkeypatch, step):
    monkeypatch.setenv("TOKENMILL_HUB_TIMEOUT", "0.2")
    hub.fail(step, hub.stall, times=999)
    assert "timed out; rerun, or raise TOKENMILL_HUB_TIMEOUT" in publish(folder, status=1)


@pytest.mark.slow
@pytest.mark.integration
def test_a_commit_that_lands_but_times_out_is_a_success(hub, publish, folder, monkeypatch):
    monkeypatch.setenv("TOKENMILL_HUB_TIMEOUT", "0.5")
    hub.fail(COMMIT, hub.stall, after=True)
    publish(folder)
    assert our_commits(hub) == 1


def test_a_bad_time_out_is_refused(publish, folder, monkeypatch):
    monkeypatch.setenv("TOKENMILL_HUB_TIMEOUT", "soon")
    assert "positive number of seconds" in publish(folder, status=2)


def test_an_array_is_never_held_in_memory(hub, publish, folder):
    publish(folder)  # so that imports do not count
    size = 40_000_000
    with (folder / IDS).open("r+b") as file:
        file.truncate(size)
    records = read_manifest(folder / manifest.PATH).files
    rewrite_manifest(folder, files=records | {IDS: FileRecord.of(folder / IDS)})
    tracemalloc.start()
    try:
        publish(folder)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert hub.repos[REPO].tree()[IDS].size == size
    assert peak < size / 3
