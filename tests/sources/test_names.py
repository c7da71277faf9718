"""Sources are recorded by the shortest tails of their paths."""

import random

from tokenmill.sources.names import short_names


def test_a_name_has_only_the_folders_that_tell_it_from_the_others():
    paths = ["/home/ann/en/train.jsonl", "/home/ann/de/train.jsonl", "/home/ann/en/valid.jsonl"]
    names = short_names([*paths, paths[0]])
    assert [names[path] for path in paths] == ["en/train.jsonl", "de/train.jsonl", "valid.jsonl"]


def test_a_folder_that_all_share_is_in_no_name():
    paths = ["/home/ann/a.txt", "/home/ann/x/a.txt", "/home/ann/x/y/a.txt"]
    assert sorted(short_names(paths).values()) == ["a.txt", "x/a.txt", "y/a.txt"]


def test_a_glob_keeps_its_wildcards():
    globs = ["/home/ann/*/a.txt", "/home/ann/en/**/*.csv", "/home/ann/de/**/*.csv"]
    names = short_names([*globs, "/home/[ann]/b.txt"], globs)
    assert sorted(names.values()) == ["*/a.txt", "b.txt", "de/**/*.csv", "en/**/*.csv"]


def test_different_paths_get_different_tails():
    rng = random.Random(0)
    for _ in range(300):
        paths = {"/" + "/".join(rng.choices("ab", k=rng.randint(1, 4))) for _ in range(8)}
        names = short_names(paths)
        assert len(set(names.values())) == len(paths)
        assert all(path.endswith(f"/{name}") for path, name in names.items())
