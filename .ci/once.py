"""A pytest plugin: with `--once FILE`, a test that has passed in an earlier run is left out."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--once", type=Path, help="the file that lists the tests that have passed")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    passed = set(config.getoption("once").read_text().splitlines())
    items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    with config.getoption("once").open("a") as file:
        file.writelines(f"{report.nodeid}\n" for report in terminalreporter.getreports("passed"))
