"""Run the ```pycon fences of a page of the manual, as one doctest session."""

import doctest
import os
import re
from contextlib import chdir
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^( *)```pycon\n(?P<session>.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass
class Outcome:
    """What a page's code did. `report` is empty if every output was as the page shows it."""

    report: str = ""
    errors: list[BaseException] = field(default_factory=list)
    figure: Figure | None = None


class Runner(doctest.DocTestRunner):
    def __init__(self, errors):
        super().__init__(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        self.errors = errors

    def report_unexpected_exception(self, out, test, example, exc_info):
        if not self.errors:  # Later ones mostly follow from the first.
            super().report_unexpected_exception(out, test, example, exc_info)
        self.errors.append(exc_info[1])


def session(page):
    """Return the page's fences as a doctest, with the prose blanked so that line numbers hold."""
    text = page.read_text(encoding="utf-8")
    code = ""
    for fence in FENCE.finditer(text):
        code += "\n" * (text.count("\n", 0, fence.start("session")) - code.count("\n"))
        code += fence["session"]
    return doctest.DocTestParser().get_doctest(code, {"__name__": "guide"}, page.name, str(page), 0)


def run_page(page, data):
    """Run a page in an empty folder that links to the files in `data`. Nothing is downloaded."""
    outcome, report = Outcome(), StringIO()
    files = list(data.resolve().glob("*"))
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        chdir(folder),
        patch.dict(os.environ, SKRANK_DATA=folder, SCIKIT_LEARN_DATA=folder),
        patch("skrank.datasets._fetch_files.fetch_file", side_effect=OSError("guides run offline")),
        pd.option_context("display.width", 100, "display.max_columns", 20),  # On any terminal.
    ):
        for file in files:
            Path(file.name).symlink_to(file)
        plt.close("all")
        Runner(outcome.errors).run(session(page), out=report.write)
    outcome.report = report.getvalue()
    if numbers := plt.get_fignums():
        outcome.figure = plt.figure(numbers[-1])
    plt.close("all")
    return outcome


def picture_of(page):
    """Return the file of the page's own picture, or None if it shows none."""
    name = f"pictures/{page.stem}.png"
    return ROOT / "docs" / name if f"{name})" in page.read_text(encoding="utf-8") else None
