"""Writes a comparison as `stats.md`, `stats.json` and `stats.html`, with its tokenizers."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from markdown_it import MarkdownIt

from tokenmill.compare.stats.candidates import CandidateGroup
from tokenmill.compare.stats.charts import TITLES, charts
from tokenmill.compare.stats.explorer import explorer_data
from tokenmill.compare.stats.figures import Comparison
from tokenmill.compare.stats.renderer import template
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.tokenizer import saved_files

REPORTS = ("stats.md", "stats.json", "stats.html")

_TEMPLATES = Path(__file__).with_name("templates")
_PLOT_PATH = "plots/%s.svg"
_GENERATOR = "tokenmill stats"  # near the top of each file, which marks it as ours to replace
_MARKS = (f"<!-- {_GENERATOR} -->", f'"generator": "{_GENERATOR}"', f'content="{_GENERATOR}"')


def check_destination(folder: Path, tokenizer_folders: Iterable[str], *, force: bool) -> None:
    for path in (folder, folder / "tokenizer", (folder / _PLOT_PATH).parent):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, where a folder is needed; choose another -o")
    for name in (*REPORTS, *(_PLOT_PATH % key for key in TITLES)):
        path = folder / name
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is needed; choose another -o")
        if path.exists() and not force and not _is_ours(path):
            raise InputError(
                f"{path} exists, and tokenmill did not write it; choose another folder "
                "or add --force"
            )
    for name in tokenizer_folders:
        saved_files.check_destination(folder / name, force=force)


def write_report(
    comparison: Comparison, groups: Sequence[CandidateGroup], folder: Path, *, force: bool
) -> None:
    plots = charts(comparison, groups)
    markdown = template(_TEMPLATES / "stats.md.jinja").render(
        **vars(comparison), plots={key: TITLES[key] for key in plots}, plot_path=_PLOT_PATH
    )
    encoded = msgspec.json.encode({"generator": _GENERATOR, **vars(comparison)})
    contents = {
        **{_PLOT_PATH % key: f"{_MARKS[0]}\n{svg}" for key, svg in plots.items()},
        "stats.md": f"{_MARKS[0]}\n{markdown}",
        "stats.json": msgspec.json.format(encoded, indent=1).decode() + "\n",
        "stats.html": _page(markdown, plots, explorer_data(comparison, groups)),
    }
    trained = {each.folder: each.model for one in groups for each in one.candidates if each.folder}
    check_destination(folder, trained, force=force)
    for name, model in trained.items():
        saved_files.save(model, folder / name, force=force)
    for name, content in contents.items():
        with files.writing(folder / name) as partial:
            partial.write_bytes(content.encode())
    for key in TITLES.keys() - plots.keys():
        if _is_ours(stale := folder / (_PLOT_PATH % key)):
            stale.unlink()


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(200)
    return any(mark.encode() in head for mark in _MARKS)


def _page(markdown: str, plots: Mapping[str, str], explorer: object) -> str:
    """The report's own Markdown with the plots inline, and the explorer after it."""
    inline = {_PLOT_PATH % key: svg for key, svg in plots.items()}
    renderer = MarkdownIt("commonmark", {"html": False}).enable("table")
    renderer.add_render_rule("image", lambda _, tokens, at, *rest: inline[tokens[at].attrs["src"]])
    # With no `<` in it, no token can end the script element that holds the data.
    data = msgspec.json.encode(explorer).decode().replace("<", r"\u003c")
    report = renderer.render(markdown)
    return template(_TEMPLATES / "stats.html.jinja").render(
        generator=_GENERATOR, report=report, data=data
    )
