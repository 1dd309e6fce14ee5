"""The manual's code runs, and prints what the manual shows."""

import os

import pytest

from benchmarks.guides import PAGES, picture_of, run_page, session
from tests.conftest import DATA

REFERENCE = {"api", "architecture", "benchmarks", "index", "limits", "papers", "pitfalls"}
EXTRAS = {"anndata", "bed_reader", "dask", "distributed", "igraph", "plotly", "scanpy", "sklego"}
RUNNABLE = [name for name, page in PAGES.items() if session(page).examples]


@pytest.mark.parametrize("name", sorted(set(PAGES) - REFERENCE))
def test_a_guide_has_an_example_with_its_output(name):
    assert any(example.want for example in session(PAGES[name]).examples)


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_page_prints_and_draws_what_it_shows(name, request):
    outcome = run_page(PAGES[name], DATA)
    for error in outcome.errors[:1]:
        cause = error.__cause__ or error
        if isinstance(error, OSError):
            request.getfixturevalue("data_folder")  # Skips, if the data is absent.
        is_extra = isinstance(cause, ModuleNotFoundError) and cause.name in EXTRAS
        if is_extra and not os.environ.get("SKRANK_REQUIRE_DATA"):
            pytest.skip(f"needs {cause.name}")
    if outcome.report:
        pytest.fail(outcome.report, pytrace=False)
    if picture := picture_of(PAGES[name]):
        assert outcome.figure is not None
        assert picture.stat().st_size < 60_000


def run_text(text, folder):
    (folder / "page.md").write_text(text)
    return run_page(folder / "page.md", folder)


def test_fences_share_names_and_a_wrong_output_is_reported_at_its_line(tmp_path):
    text = "```pycon\n>>> x = 1\n```\n\n>>> prose\n\n```pycon\n>>> x + 1\n{}\n```\n"
    assert not run_text(text.format(2), tmp_path).report
    assert 'page.md", line 8' in run_text(text.format(3), tmp_path).report


def test_a_page_cannot_download(tmp_path):
    text = "```pycon\n>>> from skrank.datasets import fetch_adult\n>>> fetch_adult()\n```\n"
    assert "guides run offline" in str(run_text(text, tmp_path).errors[0])
