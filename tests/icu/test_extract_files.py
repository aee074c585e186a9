"""Files in every accepted form, faulty ones, and the command."""

import _thread
import tempfile
import threading

import numpy as np
import pandas as pd
import pytest

from healthgym_env import HealthGymError, read_cohort
from healthgym_env.cli import main
from healthgym_env.sources import extract
from healthgym_env.sources.database import open_database

pytestmark = pytest.mark.filterwarnings("ignore:.*no stay has a reading")


@pytest.mark.parametrize(("ending", "case"), [(".csv.gz", str.upper), (".parquet", str.upper), (".CSV", str.lower)])
def test_every_format_and_case_gives_the_same(mimic3, ending, case):
    mimic3.add("inputevents_mv", (100, 221906, 45, 135, 1, "mg", 0.1, "mcg/kg/min", "Changed"))
    expected = mimic3.extract("sepsis").cohort.values
    mimic3.path = mimic3.path.with_name("Zoë's data [2] itemid=5")
    np.testing.assert_array_equal(extract("sepsis", "mimic3", mimic3.write(ending, case)).cohort.values, expected)


def test_a_missing_table_is_named(mimic3):
    del mimic3.tables["outputevents"]
    with pytest.raises(HealthGymError, match="has no table outputevents"):
        mimic3.extract("hypotension")


def test_a_missing_column_is_named(mimic3):
    mimic3.tables["chartevents"][0][3] = "number"
    with pytest.raises(HealthGymError, match=r"chartevents\.csv: has no column 'valuenum'"):
        mimic3.extract("hypotension")


def test_text_in_a_number_column_is_named(mimic3):
    mimic3.add("chartevents", (100, 220052, 500, "high", 0))
    with pytest.raises(HealthGymError, match=r"chartevents\.csv: .*'high'.*valuenum"):
        mimic3.extract("hypotension")


@pytest.mark.parametrize("ending", [".csv.gz", ".parquet"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_file_cut_short_is_refused(mimic3, ending, share):
    mimic3.add("chartevents", *((100, 220045, minute, minute % 97, 0) for minute in range(1800)))
    path = mimic3.write(ending) / f"chartevents{ending}"
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(HealthGymError, match="chartevents"):
        extract("hypotension", "mimic3", mimic3.path)


def test_a_repeated_stay_is_refused(mimic3):
    mimic3.add("patients", (1, "M", "2039-06-01"))
    with pytest.raises(HealthGymError, match=r"stay 100.*listed twice"):
        mimic3.extract("hypotension")


def test_empty_rows_are_skipped(mimic3):
    mimic3.add("icustays", (None,) * 7, (None,) * 7)
    assert mimic3.extract("hypotension").attrition.stays == 1


def test_two_copies_in_one_folder_are_not_mixed(mimic3, tmp_path):
    mimic3.write()
    mimic3.path = tmp_path / "older"
    with pytest.raises(HealthGymError, match="several folders in it have a table icustays"):
        extract("hypotension", "mimic3", mimic3.write().parent)


@pytest.mark.parametrize(("name", "message"), [("patients.csv", "is also an input"), ("cohort.xlsx", "ends in .csv")])
def test_the_command_refuses_a_faulty_output(mimic3, capsys, name, message):
    before = {path: path.read_bytes() for path in mimic3.write().iterdir()}
    assert main(["extract", "sepsis", "--source", "mimic3", str(mimic3.path), "--out", str(mimic3.path / name)]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in mimic3.path.iterdir()} == before


def test_an_interrupted_query_is_an_interrupt(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_database(tmp_path) as db:
        threading.Timer(0.1, _thread.interrupt_main).start()
        db.count("range(1e9::BIGINT) WHERE hash(range) = 0")


def test_unknown_names_and_folders_are_refused(tmp_path):
    for arguments, message in {
        ("hiv", "eicu", tmp_path): "choose from hypotension, sepsis",
        ("sepsis", "mimic5", tmp_path): "choose from mimic3",
        ("sepsis", "eicu", tmp_path / "absent"): "is not a folder",
    }.items():
        with pytest.raises(HealthGymError, match=message):
            extract(*arguments)


@pytest.mark.parametrize("task", ["hypotension", "sepsis"])
def test_the_command_writes_a_file_that_reads_back_and_leaves_no_other(mimic3, tmp_path, task, capsys, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(work))
    expected = mimic3.extract(task).cohort
    assert main(["extract", task, "--source", "mimic3", str(mimic3.path), "--out", str(tmp_path / "out.csv")]) == 0
    assert "0  under 18" in capsys.readouterr().out
    np.testing.assert_array_equal(read_cohort(tmp_path / "out.csv", task).values, expected.values)
    assert not any(work.iterdir())


def test_the_open_mimic4_demo_has_its_known_count_of_hypotensive_stays(open_data):
    cohort = extract("hypotension", "mimic4-meds", open_data / "mimic4_demo_meds", relaxed=True).cohort
    assert len(cohort) == 62
    assert (np.maximum.reduceat(cohort.column("vasopressors"), cohort.starts) > 0).sum() == 39


@pytest.mark.parametrize("blank", ["NA", "NULL"])
def test_tables_saved_by_r_or_a_database_client_give_the_same(mimic4, blank):
    mimic4.add("inputevents", (100, 225158, 10, 11, 500, "mL", None, None, "FinishedRunning"))
    expected = mimic4.extract("sepsis").cohort.values
    for path in mimic4.path.iterdir():
        pd.read_csv(path).to_csv(path, index=False, na_rep=blank)
    np.testing.assert_array_equal(extract("sepsis", "mimic4", mimic4.path).cohort.values, expected)


@pytest.mark.parametrize("cells", [{"anchor_age": None}, {"subject_id": 2}])
def test_an_unknown_age_is_not_an_old_age(mimic4, cells):
    mimic4.set("patients", **cells)
    with pytest.raises(HealthGymError, match="-1  under 18, or of unknown age"):
        mimic4.extract("hypotension")
