import json
import re
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import pytest

from healthgym_env import rollout

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a script in this process, which saves importing torch again, and gives its variables."""

    def run(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        return runpy.run_path(str(ROOT / script), run_name="__main__")

    return run


def test_offline_bcq_beats_never_treating(run, tmp_path):
    learned = run("examples/offline_bcq.py", "--task", "hypotension", "--updates", 400, "--patients", 200)["learned"]
    assert (learned - rollout("never", "hypotension", 200)).low > 0
    assert not list(tmp_path.iterdir())


def test_online_ppo_learns_to_beat_random(run, capsys):
    pytest.importorskip("stable_baselines3")
    run("examples/online_ppo.py", "--steps", 4096, "--patients", 100)
    lowest_gains = re.findall(r"gain \S+ \((\S+) to", capsys.readouterr().out)
    assert [float(gain) > 0 for gain in lowest_gains] == [True, True]


def test_the_notebook_runs(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", plt.close)
    names = {}
    for cell in json.loads((ROOT / "examples/quickstart.ipynb").read_text(encoding="utf-8"))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and not source.startswith("%pip"):
            exec(source, names)
            if cell["metadata"].get("tags") == ["parameters"]:
                names |= {"UPDATES": 20, "PATIENTS": 50}
    assert (names["results"]["expert"] - names["results"]["random"]).low > 0


def test_the_baselines_replace_only_their_own_tables(run, tmp_path):
    page, original = tmp_path / "page.md", (ROOT / "docs/baselines.md").read_text(encoding="utf-8")
    page.write_text(original, encoding="utf-8")
    run("benchmarks/offline_baselines.py", "sepsis", "--updates", 2, "--patients", 5, "--seeds", 1, "--page", page)
    before, tables, after = re.split("<!-- (?:end of )?sepsis tables -->", page.read_text(encoding="utf-8"))
    assert original.startswith(before)
    assert original.endswith(after)
    assert "5 patients" in tables
    assert "| cql on the clinician dataset |" in tables


def test_tuning_finds_a_better_rule_than_it_started_from():
    script, env = runpy.run_path(str(ROOT / "scripts/tune_experts.py")), gym.make("HealthGym-HIV-Reference-v0")
    tuned = script["tune"]("hiv", env, 2)
    assert (rollout(tuned, env, 10, script["SEED"]) - rollout("guideline", env, 10, script["SEED"])).mean > 0
