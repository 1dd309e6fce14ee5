import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skrank.datasets._fetch import fetch_adult, fetch_compas, fetch_german_credit
from skrank.datasets._fetch_files import PublicFile, locate

CONTENT = b"1,2,3\n" * 100
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def offline(data_folder, monkeypatch, tmp_path):
    monkeypatch.setenv("SKRANK_DATA", str(data_folder))
    return {"data_home": tmp_path, "download_if_missing": False}


def test_adult_has_its_published_counts(offline):
    X, y = fetch_adult(return_X_y=True, **offline)
    assert (X.shape, y.sum(), len(X.dropna())) == ((48_842, 14), 11_687, 45_222)
    assert X["sex"].cat.categories.tolist() == ["Female", "Male"]
    assert X.loc[32_561, ["age", "occupation"]].tolist() == [25, "Machine-op-inspct"]


def test_german_credit_has_every_code_spelt_out(offline):
    german = fetch_german_credit(**offline)
    assert (german.data.shape, german.target.sum()) == ((1000, 20), 300)
    assert german.data.notna().all(axis=None)
    assert german.data.loc[0, ["age", "personal_status"]].tolist() == [
        67,
        "male married or widowed",
    ]


def test_german_credit_has_the_corrected_meanings(offline):
    X, is_bad = fetch_german_credit(**offline, return_X_y=True)
    assert (X["foreign_worker"] == "yes").sum() == 37
    # Under UCI's table these come out backwards: a critical history would be the safest.
    for column, safest, riskiest in [
        ("credit_history", "all paid at this bank", "past delay"),
        ("checking_account", "200 DM or more, or salary for a year", "no account"),
    ]:
        risk = is_bad.groupby(X[column], observed=True).mean()
        assert (risk.idxmin(), risk.idxmax()) == (safest, riskiest)


def test_compas_has_propublicas_rows_and_no_outcome_among_its_features(offline):
    compas = fetch_compas(**offline)
    assert (compas.data.shape, compas.target.sum()) == ((6172, 8), 2809)
    assert compas.data["race"].value_counts()[["African-American", "Caucasian"]].tolist() == [
        3175,
        2103,
    ]
    assert {"decile_score", "r_charge_degree"} <= set(compas.frame) - set(compas.data)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(404 if self.path == "/absent.csv" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        bodies = {"/cut.csv": CONTENT[:50], "/altered.csv": CONTENT.replace(b"1", b"9")}
        self.wfile.write(bodies.get(self.path, CONTENT))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("SKRANK_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.file = lambda name: PublicFile(
            f"http://127.0.0.1:{server.server_port}/{name}", CHECKSUM
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once(server, tmp_path):
    for _ in range(2):
        assert locate(server.file("good.csv"), tmp_path / "new", True).read_bytes() == CONTENT
    assert server.requests == ["/good.csv"]


@pytest.mark.parametrize("name", ["absent.csv", "cut.csv", "altered.csv"])
def test_a_failed_download_leaves_nothing_and_says_where_to_put_a_copy(server, tmp_path, name):
    with pytest.raises(OSError, match="SKRANK_DATA") as error:
        locate(server.file(name), tmp_path, True)
    assert str(tmp_path) in str(error.value)
    assert not list(tmp_path.iterdir())


def test_a_local_copy_is_used_only_if_it_is_unchanged(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SKRANK_DATA", str(tmp_path))
    (tmp_path / "good.csv").write_bytes(CONTENT)
    assert locate(server.file("good.csv"), tmp_path / "cache", True) == tmp_path / "good.csv"
    (tmp_path / "good.csv").write_bytes(CONTENT.replace(b"\n", b"\r\n"))
    with pytest.raises(OSError, match="checksum differs"):
        locate(server.file("good.csv"), tmp_path / "cache", True)
    assert not server.requests


def test_downloading_can_be_turned_off(server, tmp_path):
    with pytest.raises(FileNotFoundError, match="Put a copy"):
        locate(server.file("good.csv"), tmp_path, False)
    assert not server.requests
