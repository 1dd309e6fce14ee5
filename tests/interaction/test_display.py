"""The plots, and the page in a real browser."""

import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from skrank.interaction import InteractionDisplay, InteractionSelector
from tests.interaction.oracles import genotypes

MARKUP, MATH = "</script><b id='injected'>bold</b> &amp; %{x}", r"_$\undefined{$"
KINDS = ["circular", "linear", "manhattan", "heatmap"]
X = pd.DataFrame(genotypes(800, 12, frequencies=(0.3, 0.5))[0]).add_prefix("rs")
Y = (X["rs2"] == X["rs9"]) ^ (np.arange(800) % 5 == 0)
X = X.rename(columns={"rs2": MARKUP, "rs9": MATH})
GENOME = {"column_groups": np.repeat([MATH, "2", "X"], 4), "column_positions": np.arange(12) ** 2}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("options", [{}, {"statistic": "gss", **GENOME}], ids=["table", "genome"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_shows_the_best_pairs_strengths(kind, options):
    selector = InteractionSelector(20, **options).fit(X, Y)
    display = InteractionDisplay.from_estimator(selector, kind=kind, n_pairs=8)
    display.figure_.canvas.draw()
    if kind == "heatmap":
        drawn = display.ax_.images[0].get_array().compressed()
    else:
        marks = display.ax_.collections[0]
        drawn = marks.get_offsets()[:, 1] if kind == "manhattan" else marks.get_array()
    expected = selector.pairs_["statistic" if options else "neg_log10_p"][:8]
    np.testing.assert_allclose(np.unique(drawn), np.unique(expected))


def test_a_pair_lies_at_its_columns_places():
    selector = InteractionSelector(1, **GENOME).fit(X, Y)
    ax = InteractionDisplay.from_estimator(selector, kind="manhattan").ax_
    places = ax.collections[0].get_offsets()[:, 0]
    assert [np.abs(ax.get_xticks() - place).argmin() for place in places] == [0, 2]


def test_a_pairs_plot_shows_its_shares_and_its_roc():
    display = InteractionDisplay(InteractionSelector(1).fit(X, Y)).plot_pair()
    display.figure_.canvas.draw()
    shares = Y.groupby([X[MARKUP], X[MATH]])
    np.testing.assert_allclose(display.ax_[0].images[0].get_array(), shares.mean().unstack())
    false, true = display.ax_[1].lines[1].get_data()
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(Y, shares.transform("mean")))
    amounts = InteractionSelector(1, target_type="continuous").fit(X, Y)
    [ax] = InteractionDisplay(amounts).plot_pair().ax_
    np.testing.assert_allclose(ax.images[0].get_array(), shares.mean().unstack())


def test_the_page_filters_zooms_hovers_and_drills_down_offline(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    selector = InteractionSelector(20, main_effects="pair").fit(X, Y)
    InteractionDisplay(selector).save(tmp_path / "pairs.html")
    flags = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    errors, requests = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "pairs.html").as_uri())
        assert page.inner_text("#chosen") == f"Pair 0: {MARKUP} × {MATH}"
        assert page.text_content("#cells .ytitle") == MARKUP
        for kind in ("heatmap", "linear", "manhattan"):
            page.select_option("#kind", kind)
            assert MARKUP in page.locator("#overview .xtick").all_text_contents()

        page.click("#rows tr:nth-child(3)")
        assert page.inner_text("#chosen").startswith("Pair 2: ")
        page.locator("#overview").scroll_into_view_if_needed()
        box = page.locator("#overview .point").first.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        page.mouse.move(x, y)
        assert MARKUP in page.text_content("#overview .hovertext")
        page.mouse.click(x, y)
        playwright.expect(page.locator("#chosen")).to_contain_text("Pair 0: ")

        page.mouse.down()
        page.mouse.move(x + 90, y + 90, steps=3)
        page.mouse.up()
        assert np.ptp(page.evaluate("byId('overview').layout.xaxis.range")) < 0.5

        page.fill("#name", "RS1")
        names = selector.pairs_["first"] + selector.pairs_["second"]
        assert page.locator("#rows tr").count() == names.str.contains("rs1").sum() > 0
        page.fill("#least", "10")
        assert page.locator("#rows tr").count() == 0
        page.select_option("#kind", "circular")
        page.fill("#name", "")
        assert page.locator("#rows tr").count() == 1
        assert page.locator("#injected").count() == 0
    assert not errors
    assert [url for url in requests if not url.startswith(("file:", "data:", "blob:"))] == []
