"""CSV and TSV as people save them: read as they were meant, or refused by the line."""

import csv
import io
import random

import pytest
from support import documents
from text_support import delimited, read_file, refused

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("block_bytes", [1, 37, 1500])
@pytest.mark.parametrize("quoting", ["standard", "none"])
def test_cells_are_those_that_the_csv_module_finds(tmp_path, monkeypatch, quoting, block_bytes):
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(block_bytes))
    rng, cells = random.Random(0), ["", " ", "a b", "é\x0c\u2028", "\\", '"a ""b"""', 'a"b']
    cells += ["\ufeffa", "NA", "\0"] + ['"a,\r\nb"', '""""'] * (quoting == "standard")
    endings = ["\n", "\r\n", "\r", "\n\n", ",\n"]
    rows = (f"{rng.choice(cells)},{rng.choice(cells)},1{rng.choice(endings)}" for _ in range(300))
    data = "text,more,id\n" + "".join(rows)
    how = csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL
    expected = [row["text"] for row in csv.DictReader(io.StringIO(data, newline=""), quoting=how)]
    found = read_file(tmp_path, "a.csv", data, quoting=quoting, newlines="keep")
    assert found.documents == list(filter(None, expected))
    assert found.log["null_rows"] == expected.count("")


@pytest.mark.parametrize(
    "data",
    [
        "Survey results\n\nid,text\n1,a\n2,b\n",
        "Survey results,\n,\nid,text\n1,a\n2,b\n",
        'The "big survey\nExported on May 5, 2024\nid;text\n1;a\n2;b\n',
        "user,ann\ndate,2024-05-05\n\nid,text\n1,a\n2,b\n",
        "sep=,\ntext\na\nb",
        ',answers,\n"the\nid",text,n\n1,a,3\n2,b,4\n,,7\n',
        "id,text,note\n1,a,x\n2,b\n3\n",
        "id,text,note\n1,a\n2,b",
        "text,note\na\nb\n",
        "text,n\na,1\nb,2\nTotal,3\n\n",
        "text,label,note\na,pos\nb,neg,x\n",
        "id,text\n1,a,\n  \n2,b,,\n",
        "id,text\n1,a\nid,text\n2,b\n",
        '\ufeff"id","text"\n1,a\n\ufeff"id","text"\n2,b\n',
    ],
)
def test_what_surrounds_the_rows_is_no_document(tmp_path, data):
    assert read_file(tmp_path, "a.csv", data).documents == ["a", "b"]


@pytest.mark.parametrize(
    ("data", "line"),
    [
        ("id,text,score\n1,whole,3\n2,cut sh", 3),
        ("id,text,score\r1,whole,3\r2", 3),
        ('id,text\n1,"two\nlines"\n2,"cut sh', 4),
        ("id,text,label\n1,a,pos\n2,first half\nsecond half,neg\n3,b,pos\n", 3),
        ("id,text,label\n1,a,pos\n2,first half\nsecond, half,neg\n3,b,pos\n", 3),
        ("site,text,label\nweb,a,pos\nweb,first half\nsecond half,neg\n", 3),
        ("text,label\none two,pos\nfirst half\nsecond half,neg\n", 3),
        ("label,text\npos,first half\nsecond half\nneg,b\n", 3),
        ("id,text\n1,first\nsecond\n2,b\n", 3),
    ],
)
def test_a_torn_row_is_refused_by_its_line(tmp_path, data, line):
    assert f"line {line} is broken" in refused(read_file, tmp_path, "a.csv", data)


def test_a_cell_below_the_header_is_no_header(tmp_path):
    assert "'id', 'body'" in refused(read_file, tmp_path, "a.csv", "id,body\n1,text\n2,more\n")


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hello, she said.', "plain", 'and left."'],
        ['"Go away."', 'He said "no" twice.'],
        ['"Go away."', "plain"],
        ['"Go, now."', "plain, simple"],
        ['"Hi," she said.'],
    ],
)
def test_quotation_marks_in_tsv_are_not_lost(tmp_path, texts):
    data = "id\ttext\n" + "".join(f"{i}\t{text}\n" for i, text in enumerate(texts))
    assert "--quoting none" in refused(read_file, tmp_path, "a.tsv", data)
    assert read_file(tmp_path, "a.tsv", data, quoting="none").documents == texts


def test_tsv_as_programs_quote_it(tmp_path):
    texts = [*documents(50), '"Go away."', 'He said "no".', "if a:\n\tb", "a\tb\nc"]
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        data = delimited(texts, delimiter="\t", quoting=quoting)
        assert read_file(tmp_path, "a.tsv", data).documents == texts
    excel = 'id\ttext\r\n1\t"One, two."\r\n2\tThree.\r\n'
    assert read_file(tmp_path, "a.tsv", excel).documents == ["One, two.", "Three."]
    assert read_file(tmp_path, "a.tsv", 'text\n"a"\n', quoting="standard").documents == ["a"]


def test_only_line_ends_within_the_text_are_counted(tmp_path):
    outcome = read_file(tmp_path, "a.csv", delimited(["one\r\ntwo\r", "\nthree"]))
    assert (outcome.documents, outcome.log.stated) == (["one\ntwo\n", "\nthree"], {"line_ends": 2})
