import sys
from base64 import b64decode
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from skrank.fairness import audit
from tests.fairness.audit.cases import applicants

HOSTILE = '"><script>x</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text.append(data)


def test_the_page_stands_alone_in_a_reviewers_words_and_users_text_stays_text(tmp_path):
    model, X, y = applicants(sexes=(HOSTILE, "_$\\bad{$ 女"))
    names, figures = X.columns, plt.get_fignums()
    renamed = SimpleNamespace(
        predict=lambda X: model.predict(X.set_axis(names, axis=1)),
        predict_proba=lambda X: model.predict_proba(X.set_axis(names, axis=1)),
    )
    X = X.set_axis(['"><iframe>', "<u>", "test"], axis=1)
    report = audit(renamed, X, y, 0, limits={"max": 0.05})
    report.save(tmp_path / "report.html", title=f"</title>{HOSTILE}")
    page = Page(tmp_path / "report.html")

    assert not {"script", "iframe", "u", "link", "a"} & {tag for tag, _ in page.tags}
    for text in ("Equalized odds gap", "not met", HOSTILE, f"{report.gaps['max'].iloc[0]:.3f} "):
        assert text in page.text
    sources = [attrs["src"].split(",") for _, attrs in page.tags if "src" in attrs]
    assert [kind for kind, _ in sources] == ["data:image/svg+xml;base64"] * 5
    drawn = {
        text.strip()
        for _, svg in sources
        for text in ElementTree.fromstring(b64decode(svg)).itertext()
    }
    assert {HOSTILE, "_$\\bad{$ 女", "<u>", "Selection rate"} <= drawn
    assert plt.get_fignums() == figures


def test_saving_names_what_it_needs(tmp_path, monkeypatch):
    report = audit(*applicants(), "sex")
    with pytest.raises(ValueError, match=r"must end in \.html"):
        report.save(tmp_path / "report.pdf")
    monkeypatch.setitem(sys.modules, "matplotlib.style", None)
    with pytest.raises(ImportError, match=r"pip install .*plot"):
        report.save(tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def test_the_page_shows_no_person_unless_asked(tmp_path):
    X = pd.DataFrame({"town": ["Hamlet"] + ["Leeds", "York"] * 100, "years": np.arange(201.0)})
    y = X["years"].mask(X["town"] == "Hamlet", 987)
    model = SimpleNamespace(predict=lambda X: X["years"].to_numpy())
    options = {"limits": {"error_gap": 5}, "target_type": "continuous", "budgets": [0]}
    report = audit(model, X, y, "town", **options)
    pages = []
    for options in ({}, {"show_people": True}):
        report.save(tmp_path / "report.html", **options)
        page = Page(tmp_path / "report.html")
        charts = [b64decode(x["src"].split(",")[1]).decode() for _, x in page.tags if "src" in x]
        pages.append(" ".join(page.text + charts))
    for private in ("Hamlet", " apart, get "):
        assert private not in pages[0] and private in pages[1]
    assert "York" in pages[0] and "Hamlet" in report.verdicts["reason"].iloc[0]
