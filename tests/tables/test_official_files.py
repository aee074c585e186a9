"""The official HIV files, as invented rows in their layout, and fetching them from a local server."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from healthgym_env import HealthGymError, Notice, fetch, official, read_cohort
from healthgym_env.cli import main

HEADER = (
    "VL,CD4,Rel CD4,Gender,Ethnic,Base Drug Combo,Comp. INI,Comp. NNRTI,Extra PI,Extra pk-En,"
    "VL (M),CD4 (M),Drug (M),PatientID,Timestep"
)
ROWS = ["30.5,800.25,31.5,1.0,2.0,0.0,0.0,3.0,5.0,0.0,0.0,1.0,1.0,0,0", "29.5,42000,587,1,2,4,3,1,0,1,0,0,0,0,1"]
LABELLED = [
    "30.5,800.25,31.5,Male,Afro,FTC+TDF,DTG,Not Applied,none,False,False,True,True,0,0",
    "29.5,42000,587,male,African,FTC + RTVB + TDF,Not Applied,EFV,DRV,True,False,False,False,0,1",
]
V2 = "\n".join([HEADER, *ROWS]) + "\n"
V1 = "\n".join(["," + HEADER.replace("Timestep", "Timepoints"), *(f"{n},{row}" for n, row in enumerate(ROWS))])


@pytest.mark.parametrize("text", [V2, V1, "\n".join([HEADER, *LABELLED])], ids=["v2", "v1", "labels"])
def test_impossible_and_unflagged_values_load_and_come_back(save, text):
    cohort = read_cohort(save(text), "hiv")
    assert cohort.actions.tolist() == [3, 17]
    pd.testing.assert_frame_equal(cohort.to_frame(), pd.read_csv(save(V2)), check_dtype=False)
    assert cohort.to_frame(labels=True)["Base Drug Combo"].tolist() == ["FTC + TDF", "FTC + RTVB + TDF"]


def test_without_flags_every_value_counts_as_measured(save):
    flags = ["VL (M)", "CD4 (M)", "Drug (M)"]
    with pytest.warns(Notice, match="counts as measured"):
        cohort = read_cohort(pd.read_csv(save(V2)).drop(columns=flags), "hiv")
    assert (cohort.to_frame()[flags] == 1).all(axis=None)


def test_the_first_rows_of_the_published_file(open_data):
    path = open_data / "hiv/hiv_v2_first10rows.csv"
    assert np.allclose(read_cohort(path, "hiv").to_frame(), pd.read_csv(path), rtol=1e-12)


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            status, body = httpd.replies[self.path]
            self.send_response(status)
            self.send_header("Location", "/file")
            self.send_header("Content-Length", str(len(body) + 99 * (self.path == "/cut")))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.url = 0, f"http://127.0.0.1:{httpd.server_port}"
        httpd.replies = {"/moved": (302, ""), "/file": (200, V2), "/cut": (200, V2), "/gone": (404, "")}
        httpd.replies |= {"/sign-in": (200, "<html>Sign in</html>"), "/accepted": (202, ""), "/empty": (200, "")}
        monkeypatch.setenv("HEALTHGYM_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(official, "URLS", {"hiv-v2": f"{httpd.url}/moved"})
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


def test_fetch_follows_a_redirect_and_then_uses_its_cache(server, tmp_path, capsys):
    assert main(["fetch", "hiv-v2"]) == 0
    assert capsys.readouterr().out.strip() == str(tmp_path / "hiv-v2.csv")
    assert fetch("hiv-v2").read_text() == V2
    assert server.requests == 2


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/cut", "connection closed"),
        ("/gone", "404"),
        ("/sign-in", "what came: has no column"),
        ("/accepted", "HTTP 202 without the file.*save it yourself"),
        ("/empty", "answer was empty.*save it yourself"),
    ],
)
def test_a_failed_download_leaves_the_cached_file(server, save, path, message):
    cached = save("old", "hiv-v2.csv")
    with pytest.raises(HealthGymError, match=message):
        fetch("hiv-v2", url=server.url + path, refresh=True)
    assert [file.read_text() for file in cached.parent.iterdir()] == ["old"]


def test_the_files_come_from_the_host_that_serves_scripts():
    assert official.URLS == {
        "hiv-v1": "https://ndownloader.figshare.com/files/35249488",
        "hiv-v2": "https://ndownloader.figshare.com/files/40584980",
    }


def test_refresh_is_true_or_false(server):
    with pytest.raises(HealthGymError, match="refresh is True or False"):
        fetch("hiv-v2", refresh="no")
    assert server.requests == 0


def test_an_oversized_download_is_refused(server, monkeypatch):
    monkeypatch.setattr(official, "MAX_BYTES", 10)
    with pytest.raises(HealthGymError, match="larger than"):
        fetch("hiv-v2")
