import json
import runpy
import sys
from pathlib import Path

from evaluation.policies import comparison

EXAMPLE = Path(__file__).parents[2] / "examples/real_against_synthetic.py"


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "ROLLOUT_PATIENTS", 50)
    monkeypatch.setattr(sys, "argv", ["", "--patients=100", "--seeds=1", "--updates=10", f"--out={tmp_path}"])
    runpy.run_path(str(EXAMPLE))
    saved = json.loads((tmp_path / "policies.json").read_text(encoding="utf-8"))
    assert (saved["agent"], saved["stays"]) == ("bcq", 40) and "simulated patients" in saved["value_method"]
