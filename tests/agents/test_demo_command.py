import matplotlib.image

from healthgym_env import read_cohort
from healthgym_env.cli import main


def test_the_demo_writes_its_three_files_and_nothing_else(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--patients", "100", "--updates", "5"]) == 0
    out = tmp_path / "healthgym-demo"
    assert {path.name for path in tmp_path.rglob("*")} == {
        out.name,
        "patients.parquet",
        "trajectories.png",
        "heatmaps.png",
    }
    assert len(read_cohort(out / "patients.parquet", "hiv")) == 100
    assert all(matplotlib.image.imread(path).std() > 0.05 for path in out.glob("*.png"))
    printed = capsys.readouterr().out
    assert "No real patient" in printed and "Mean return in HealthGym-HIV-v0" in printed and "disagree on" in printed


def test_it_fails_before_any_work_where_it_cannot_finish(tmp_path, capsys):
    (tmp_path / "file").write_text("kept", encoding="utf-8")
    assert main(["demo", "--out", str(tmp_path / "file")]) == 1
    assert main(["demo", "--out", str(tmp_path / "new"), "--patients", "5"]) == 1
    printed = capsys.readouterr()
    assert not printed.out and printed.err.count("error: ") == 2
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == ["kept"]
