"""Prints a requirements file that pins each dependency at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in [
    *project["dependencies"],
    *extras["dask"],
    *extras["datasets"],
    *extras["http"],
]:
    name, bound = re.split(">=|,", requirement)[:2]
    print(f"{name}=={bound}")
