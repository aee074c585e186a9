import csv
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from healthgym_env import HealthGymError, Task, draft_task, read_cohort
from healthgym_env.cli import main
from healthgym_env.tables.reading.spelling import tidy
from healthgym_env.tables.writing import splitting, write_cohorts
from healthgym_env.tasks import Variable, format_task


@pytest.fixture
def cohort(visits):
    return read_cohort(visits, draft_task(visits, "id", "date", "visit", actions=["dose", "drug"]))


def test_a_frame_comes_back_in_its_own_columns_labels_and_blanks(visits, cohort):
    days = (visits["date"] - visits.groupby("id")["date"].transform("min")).dt.days
    expected = visits.assign(date=days)
    assert cohort.to_frame().to_csv(float_format="%.12g") == expected.to_csv(float_format="%.12g")


def test_the_keys_keep_their_places(visits):
    frame = visits[visits.columns[::-1]]
    assert list(read_cohort(frame, draft_task(frame, "id", "date")).to_frame()) == list(frame)


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet"])
def test_parts_are_read_back_as_the_same_cohort(cohort, tmp_path, name, labels):
    write_cohorts((cohort.take(part) for part in np.array_split(np.arange(len(cohort)), 60)), tmp_path / name, labels)
    assert np.array_equal(read_cohort(tmp_path / name, cohort.task).values, cohort.values)


def test_an_agents_dose_is_written_whatever_its_flag_says(cohort):
    cohort.values[:, cohort.task.index["dose (measured)"]] = 0
    assert np.array_equal(cohort.to_frame()["dose"].fillna(0), cohort.column("dose"))


def test_no_visit_repeats_a_time(cohort):
    cohort.values[:, cohort.task.index["date gap"]] = 0
    assert not cohort.to_frame().duplicated(["id", "date"]).any()


def test_a_value_under_a_named_flag_is_kept(make_task):
    frame = pd.DataFrame({"id": 1, "t": [0, 1], "x": [1.0, 2.0], "x_m": [1, 0]})
    cohort = read_cohort(frame, make_task('name = "x", flag = "x_m"', 'name = "x_m", type = "binary"'))
    pd.testing.assert_frame_equal(cohort.to_frame(), frame)


def test_steps_without_a_row_and_values_given_once_stay_that_way(visits):
    is_first, is_last = ~visits["id"].duplicated(), ~visits["id"].duplicated(keep="last")
    frame = visits.assign(age=visits["age"].where(is_first), died=visits["died"].where(is_last))
    cohort = read_cohort(frame, draft_task(frame, "id", "date", "1d"))
    assert [cohort.task.variable(name).role for name in ("age", "died")] == ["static", "outcome"]
    assert len(cohort.values) > 3 * len(frame)
    assert cohort.to_frame().isna().equals(frame.isna())


def labelled(labels, name="x"):
    task = Task(name="t", id="id", horizon=1, variables=(Variable(name, "categorical", labels=tuple(labels)),))
    return read_cohort(pd.DataFrame({"id": range(len(labels)), name: labels}), task)


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    cohort = labelled(["=1+1", "@SUM(A1)", "-2+3", "+", "-1.5"], name="=cmd")
    cohort.save(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        assert [row[1] for row in csv.reader(file)] == ["'=cmd", "'=1+1", "'@SUM(A1)", "'-2+3", "+", "-1.5"]
    assert np.array_equal(read_cohort(tmp_path / "out.csv", cohort.task).values, cohort.values)


@given(st.lists(st.text("=+-@'\",;\t\n aA1é", min_size=1, max_size=4).filter(tidy), min_size=1, unique_by=tidy))
def test_any_label_survives_a_csv_file(tmp_path_factory, labels):
    cohort, path = labelled(labels), tmp_path_factory.getbasetemp() / "labels.csv"
    cohort.save(path)
    assert read_cohort(path, cohort.task).column("x").tolist() == list(range(len(labels)))


def test_an_unknown_ending_is_refused(cohort, tmp_path):
    with pytest.raises(HealthGymError, match=r"\.csv, \.tsv or \.parquet"):
        cohort.save(tmp_path / "out.xlsx")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_ctrl_c_leaves_the_old_file_whole(cohort, save, name):
    def interrupted():
        yield from [cohort] * 3
        raise KeyboardInterrupt

    path = save("old", name)
    with pytest.raises(KeyboardInterrupt):
        write_cohorts(interrupted(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.fixture
def export(visits, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits.to_csv("export.csv", index=False)
    (tmp_path / "task.toml").write_text(format_task(cohort.task), encoding="utf-8")
    for name in ("train.csv", "holdout.csv", "out.toml", "out.csv", "out.parquet"):
        (tmp_path / name).write_text("old")
    return lambda: {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.suffix != ".bak"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize(
    "command",
    [
        "init export.csv --id id --time date --out out.toml",
        "split export.csv --task task.toml --out .",
        "sample hiv --patients 20 --out out.csv",
        "sample hiv --patients 20 --out out.parquet",
    ],
)
def test_a_full_disk_leaves_the_old_files_whole(export, capsys, command):
    import resource

    before, limit = export(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, limit[1]))
    try:
        code = main(command.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert code == 1
    assert "File too large" in capsys.readouterr().err
    assert export() == before


def test_an_interrupted_split_replaces_neither_half(export, monkeypatch):
    def write_first_only(tables, path, separator, has_accents):
        if "holdout" in path.name:
            raise KeyboardInterrupt
        path.write_text("new")

    monkeypatch.setattr(splitting, "write_tables", write_first_only)
    before = export()
    assert main(["split", "export.csv", "--task", "task.toml", "--out", "."]) == 130
    assert export() == before


def test_split_keeps_each_persons_rows_as_they_were(visits, save, tmp_path):
    frame = visits.assign(patient=visits["id"].str[:3].map("{}x".format), zip="007").rename(columns={"id": "stay"})
    text = frame.sample(frac=1, random_state=0).to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
    path, task = str(save("A title\n" + text)), str(tmp_path / "task.toml")
    assert main(["init", path, "--id", "stay", "--time", "date", "--out", task]) == 0
    assert main(["split", path, "--task", task, "--out", str(tmp_path), "--holdout", "0.25"]) == 0
    train, holdout = ((tmp_path / name).read_text("utf-8-sig").splitlines() for name in ("train.csv", "holdout.csv"))
    assert sorted(train + holdout[1:]) == sorted(text.splitlines())
    people = [{line.split(";")[-2] for line in side[1:]} for side in (train, holdout)]
    assert [len(side) for side in people] == [9, 3]
    assert not people[0] & people[1]


def test_no_command_overwrites_its_input(export, capsys, tmp_path):
    (tmp_path / "train.csv").write_bytes((tmp_path / "export.csv").read_bytes())
    before = export()
    assert main(["split", "train.csv", "--task", "task.toml", "--out", "."]) == 1
    assert main(["init", "export.csv", "--id", "id", "--time", "date", "--out", "export.csv"]) == 1
    assert export() == before


def test_init_keeps_an_edited_task(export, tmp_path):
    assert main(["init", "export.csv", "--id", "id", "--time", "date", "--out", "out.toml"]) == 0
    assert (tmp_path / "out.toml.bak").read_text() == "old"
