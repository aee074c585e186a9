import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from evaluation import METRICS, evaluate, faults
from healthgym_env import HealthGymError
from healthgym_env.cli import main
from healthgym_env.tasks import Variable

HOSTILE = "<script>document.title='run'</script>"
LABEL = '"><img src=x onerror=alert(1)> {{ 7 * 7 }} $\\x$'
AWKWARD = [
    Variable("single", type="categorical", role="static", labels=("only", "never", "nor this")),
    Variable("ward", type="categorical", role="static", labels=(LABEL, "east", "Dr Rare's private wing")),
    Variable("drug", type="categorical", role="action", labels=("none", LABEL)),
    Variable("died", type="binary", role="outcome"),
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(re.sub(r"<style>.*?</style>", "", html, flags=re.S))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def awkward(table):
    """Stays of unequal length, two to a person, with every kind of column that has nothing to compare."""

    def make(seed, stays=120, extreme=None):
        rng = np.random.default_rng(seed)
        wards = rng.choice([LABEL, "east"], stays).astype(object)
        columns = {HOSTILE: rng.lognormal(size=6 * stays), "constant": 5.0, "missing": np.nan, "single": "only"}
        if extreme:
            columns[HOSTILE][:6], wards[0] = extreme, "Dr Rare's private wing"
        columns |= {"ward": wards.repeat(6), "drug": rng.choice(["none", LABEL], 6 * stays)}
        columns |= {
            "died": rng.integers(2, size=stays).repeat(6),
            "who": 8_675_309 + 1000 * seed + np.arange(6 * stays) // 12,
        }
        cohort = table(columns, AWKWARD, steps=6, first_id=5_551_212 + 1000 * seed, person="who")
        lengths = rng.integers(1, 7, stays)
        return replace(cohort, values=cohort.values[cohort.steps < lengths[cohort.stays]], lengths=lengths)

    return make


@pytest.fixture(scope="module")
def saved(awkward, tmp_path_factory):
    real = awkward(0, extreme=987654.3)
    report = evaluate(real, [awkward(1), faults.renumbered(real)], awkward(2))
    page = report.save(tmp_path_factory.mktemp("report") / "new")
    return report, page, json.loads(page.with_name("metrics.json").read_text(encoding="utf-8"))


def test_metrics_json_has_an_entry_for_each_file_and_a_floor_for_each_figure(saved):
    *_, data = saved
    assert [entry["privacy"]["passed"] for entry in data["synthetic"]] == [True, False]
    assert [entry["fidelity"]["passed"] for entry in data["synthetic"]] == [True, True]
    areas = [data["synthetic"][0][area] for area in ("fidelity", "utility", "privacy")]
    figures = {name: figure for area in areas for name, figure in area["figures"].items()}
    assert set(figures) == set(data["metrics"]) > set(METRICS)
    assert all(figure["unavailable"] or (figure["floor"] and figure["estimate"]) for figure in figures.values())
    values = [entry["fidelity"]["figures"]["hellinger"]["value"] for entry in data["synthetic"]]
    assert data["average"]["hellinger"] == pytest.approx(np.mean(values), rel=1e-3)


def test_the_page_opens_with_the_verdicts_and_has_the_same_figures(saved):
    report, path, data = saved
    page = Page(path.read_text(encoding="utf-8"))
    opening = page.text[: page.text.index("Recorded values only")]
    assert all(verdict.summary in opening for each in report.synthetic for verdict in each.verdicts.values())
    assert page.text.count("not a guarantee") == 1
    assert f"{data['synthetic'][0]['fidelity']['figures']['hellinger']['value']:.3f}" in page.text
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_columns_with_nothing_to_compare_are_marked_with_the_reason(saved):
    _, path, data = saved
    notes = {name: data["variables"][name]["note"] for name in ("constant", "missing", "single")}
    assert (
        "constant" in notes["constant"] and "never recorded" in notes["missing"] and "single level" in notes["single"]
    )
    assert all(note in path.read_text(encoding="utf-8") for note in notes.values())
    assert not {"constant", "missing"} & set(data["synthetic"][0]["fidelity"]["figures"]["t_test"]["parts"])


def test_names_and_labels_stay_text_in_the_page_and_in_a_notebook(saved):
    report, path, _ = saved
    page, cell = Page(path.read_text(encoding="utf-8")), Page(report._repr_html_())
    assert HOSTILE in page.text and LABEL in page.text
    assert not {"script", "img"} & (page.tags | cell.tags)
    assert "iframe" in cell.tags and "no leak found" in cell.text


def test_an_extreme_patient_is_in_neither_file_even_when_copied(saved, awkward):
    report, path, _ = saved
    for file in path.parent.iterdir():
        assert not re.search(
            r"987,?[67]\d\d|9\.87\d*e|Rare&#39;s|Rare's|5551\d{3}|8675\d{3}", file.read_text(encoding="utf-8")
        )
    # Stronger: nothing that is shown depends on how extreme the value is.
    other = evaluate(awkward(0, extreme=123456.7), awkward(1), awkward(2))
    assert other.to_dict()["synthetic"][0] == report.to_dict()["synthetic"][0]


@pytest.mark.parametrize("stays", [1, 30])
def test_a_tiny_cohort_gives_a_report_that_says_what_is_unavailable(awkward, stays):
    report = evaluate(awkward(0, stays), awkward(1, stays), awkward(2, stays))
    [found] = report.synthetic
    assert [verdict.passed for verdict in found.verdicts.values()] == [None] * 3
    assert "at least 40 people" in found.fidelity.figures["patient_auc"].unavailable
    assert "Unavailable: needs at least 40 people" in report.to_html()


def test_a_synthetic_cohort_that_lacks_a_variable_fails(awkward):
    real, synthetic = awkward(0), awkward(1)
    synthetic.values[:, [real.task.index[HOSTILE], real.task.index[real.task.flag_of[HOSTILE]]]] = 0
    report = evaluate(real, synthetic)
    assert report.synthetic[0].fidelity.checks["measurements"].passed is False
    assert "Failed: broken" in report.to_html()


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")
def test_degenerate_tables_give_a_report_without_warnings(table):
    blank, huge = (table({"x": np.full(180, value)}, steps=3) for value in (np.nan, 1e8))
    assert "never recorded" in evaluate(blank, blank).to_html()
    assert evaluate(huge, replace(huge, values=huge.values * [1e200, 1])).synthetic[0].fidelity.passed is False


def test_utility_cannot_pass_on_stays_without_transitions(hiv):
    real, clean = (cohort.take(np.arange(150)) for cohort in hiv[:2])
    assert not evaluate(real, clean.cut(1), metrics=()).synthetic[0].utility.passed


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_renders_in_chromium(saved, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom window-size=1200,900" + " no-sandbox" * (
        hasattr(os, "geteuid") and os.geteuid() == 0
    )
    paths = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}", saved[1].as_uri()]
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), *paths]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert "<title>Synthetic data report: test</title>" in dom
    assert HOSTILE in Page(dom).text and "script" not in Page(dom).tags
    with Image.open(tmp_path / "page.png") as image:
        colours = {colour for _, colour in image.convert("RGB").getcolors(2**24)}
    assert {(0x1B, 0x6E, 0x3C), (0xB3, 0x26, 0x1E)} <= colours  # a passed and a failed verdict on the first screen


def test_the_command_exits_0_on_a_failed_verdict_and_embeds_the_policies(hiv, tmp_path, capsys):
    real, holdout = (str(tmp_path / name) for name in ("real.csv", "holdout.parquet"))
    hiv[0].take(np.arange(100)).cut(8).save(real, labels=True)
    hiv[2].take(np.arange(60)).cut(8).save(holdout)
    command = ["evaluate", real, real, "--task", "hiv", "--out", str(tmp_path / "out"), "--holdout"]
    assert main([*command, holdout]) == 0
    assert "privacy: leak" in capsys.readouterr().out
    written = {file.name: file.read_text(encoding="utf-8") for file in (tmp_path / "out").iterdir()}
    assert json.loads(written["metrics.json"])["synthetic"][0]["policies"]["agent"] == "tabular"
    assert "data:image/png" in written["report.html"]

    assert main([*command, real]) == 1
    assert "shares people" in capsys.readouterr().err
    assert written == {file.name: file.read_text(encoding="utf-8") for file in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"synthetic": []}, "at least one synthetic"),
        ({"synthetic": "file.csv"}, "read_cohort"),
        ({"target": "nope"}, "no variable 'nope'"),
        ({"metrics": ["nope"]}, "no metric named 'nope'"),
        ({"agent": "nope"}, "no agent named 'nope'"),
    ],
)
def test_bad_arguments_get_one_clear_error(hiv, options, message):
    with pytest.raises(HealthGymError, match=message):
        evaluate(**{"real": hiv[0], "synthetic": hiv[1]} | options)


def test_a_cohort_of_another_task_is_refused(hiv, awkward):
    with pytest.raises(HealthGymError, match=r"variable 'VL'.*task=real\.task"):
        evaluate(hiv[0], awkward(0))
