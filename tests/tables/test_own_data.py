"""The whole way from an export to a sample."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from healthgym_env import load_task, read_cohort

PLANTED = {
    "nom": "Zoë Quillfeather",
    "dossier": 73519264,
    "né le": "1931-07-19",
    "suivi": "Lives above the bakery with her brother",
    "service": "Tropical medicine",
    "load": 987654.25,
}
COMMANDS = """
import locale, sys
from healthgym_env.cli import main
assert locale.getencoding().lower() != "utf-8"
for command in sys.argv[1:]:
    assert main(command.split()) == 0, command
"""


@pytest.fixture(scope="module")
def legacy_locale(tmp_path_factory):
    """An environment whose locale is cp1252 or, where the system cannot build that, ASCII with a cp1252 console."""
    folder = tmp_path_factory.mktemp("locales")
    if shutil.which("localedef"):
        subprocess.run(["localedef", "-f", "CP1252", "-i", "en_US", folder / "en_US.CP1252"], capture_output=True)
    is_built = (folder / "en_US.CP1252/LC_CTYPE").exists()
    settings = {"LOCPATH": str(folder), "LC_ALL": "en_US.CP1252" if is_built else "C", "PYTHONIOENCODING": "cp1252"}
    return os.environ | settings | {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_nothing_planted_gets_out_even_under_a_legacy_locale(visits, tmp_path, legacy_locale):
    person = visits["id"].str[1:].astype(int)
    frame = visits.assign(
        **{
            "nom": person.map("Invented Person {}".format),
            "dossier": 40_000_003 + 7919 * person,
            "né le": (1940 + person % 50).map("{}-03-14".format),
            "suivi": [f"Seen in room {row}" for row in visits.index],
            "service": (person % 2).map({0: "Réanimation", 1: "=1+1"}),
            "Δ créatinine": visits["excess"] / 2,
        }
    )
    frame.loc[person == 0, list(PLANTED)] = list(PLANTED.values())
    folder = tmp_path / "données"
    folder.mkdir()
    frame.to_csv(folder / "Hôpital-Quillfeather.csv", index=False)
    commands = [
        "init données/Hôpital-Quillfeather.csv --id id --time date --step visit --out données/tâche.toml",
        "split données/Hôpital-Quillfeather.csv --task données/tâche.toml --out données",
        "train données/Hôpital-Quillfeather.csv --task données/tâche.toml --out données/modèle.hgym --updates 20",
        "sample données/modèle.hgym --patients 3000 --out données/synthèse.csv",
        "sample données/modèle.hgym --patients 50 --out données/synthèse.parquet",
        "evaluate données/train.csv données/synthèse.parquet --task données/tâche.toml --out données/résumé",
    ]
    result = subprocess.run(
        [sys.executable, "-c", COMMANDS, *commands], cwd=tmp_path, env=legacy_locale, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode("cp1252", "replace")

    with zipfile.ZipFile(folder / "modèle.hgym") as model:
        released = {name: model.read(name) for name in model.namelist()}
    released |= {name: (folder / name).read_bytes() for name in ("tâche.toml", "synthèse.csv")}
    secrets = [
        "Quillfeather",
        "Invented Person",
        "73519264",
        "1931-07",
        "bakery",
        "Tropical",
        "987654.2",
        "P000",
        "2024-",
    ]
    assert not [(name, secret) for name in released for secret in secrets if secret.encode() in released[name]]
    for array in safetensors.numpy.load(released["arrays.safetensors"]).values():
        assert not np.isclose(array.reshape(-1, 1), [PLANTED["dossier"], PLANTED["load"]]).any()

    assert "Δ créatinine" in (folder / "résumé/report.html").read_text(encoding="utf-8")

    sample = pd.read_csv(folder / "synthèse.csv")
    assert list(sample) == [*visits, "service", "Δ créatinine"]
    assert {"Réanimation", "'=1+1"} <= set(sample["service"]) <= {"Réanimation", "'=1+1", "other"}
    assert sample["load"].max() < 100_000
    assert (sample.groupby("id")["date"].first() == 0).all()
    assert len(read_cohort(folder / "synthèse.csv", load_task(folder / "tâche.toml"))) == 3000


def test_the_example_runs(tmp_path, capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/own_data.py")["main"](tmp_path, updates=10)
    assert "A d3rlpy dataset of" in capsys.readouterr().out
    columns = ["Stay", "Patient no", "Charted", "Age", "Sex", "Ward", "Glucose", "CRP", "Insulin"]
    assert list(pd.read_csv(tmp_path / "synthetic.csv")) == columns
