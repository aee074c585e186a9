"""One table in every format, and what only some formats have."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from healthgym_env import HealthGymError, draft_task, read_cohort
from healthgym_env.cli import main
from healthgym_env.tables.reading.formats import text

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")


def write_parts(frame, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
        frame.iloc[rows].to_parquet(path / f"part-{number}.parquet", index=False)


WRITERS = {
    **{
        f"t.csv{ending}": lambda frame, path: frame.to_csv(path, index=False)
        for ending in ("", ".gz", ".bz2", ".xz", ".zip")
    },
    "windows.csv": lambda frame, path: frame.to_csv(path, index=False, encoding="cp1252", sep=";", decimal=","),
    "unicode.txt": lambda frame, path: frame.to_csv(path, index=False, encoding="utf-16", sep="\t"),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl"),
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "t.dta": lambda frame, path: frame.astype({"glucose": "float32"}).to_stata(path, write_index=False, version=118),
    "t.xpt": pyreadstat.write_xport,
    "t.feather": lambda frame, path: frame.to_feather(path),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "parts": write_parts,
    "partitioned": lambda frame, path: frame.to_parquet(path, partition_cols=["unit"]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_draft_cohort_and_split(ward, tmp_path, name):
    path, task = tmp_path / name, draft_task(ward, "stay", "charted")
    WRITERS[name](ward, path)
    expected, cohort = read_cohort(ward, task), read_cohort(path, task)
    assert np.array_equal(cohort.values, expected.values)
    assert np.array_equal(cohort.ids, expected.ids)
    assert set(draft_task(path, "stay", "charted").variables) == set(task.variables)

    toml = str(tmp_path / "task.toml")
    assert main(["init", str(path), "--id", "stay", "--time", "charted", "--out", toml]) == 0
    assert main(["split", str(path), "--task", toml, "--out", str(tmp_path / "split")]) == 0
    (holdout,) = (tmp_path / "split").glob("holdout.*")
    assert np.array_equal(read_cohort(holdout, task).values, expected.split(0.2, seed=0)[1].values)


def test_an_accent_far_down_settles_the_encoding(make_task, save):
    rows = "".join(f"{number},{'x' * 200},a\n" for number in range(25_000))
    task = make_task('name = "x", type = "binary", labels = ["a", "é"]', head="")
    for encoding in ("utf-8", "cp1252"):
        assert read_cohort(save(f"id,note,x\n{rows}-1,,é\n".encode(encoding)), task).column("x").sum() == 1


def test_value_labels_and_declared_missing_codes_carry_over(ward, tmp_path):
    frame = ward.assign(sex=1.0 + ward.index // 6 % 2, glucose=ward["glucose"].fillna(12.34))
    labels, missing = {"sex": {1: "male", 2: "female"}}, {"glucose": [12.34]}
    pyreadstat.write_sav(frame, path := tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=missing)
    task = draft_task(path, "stay", "charted")
    assert (task.variable("sex").codes, task.variable("sex").labels) == ((1, 2), ("male", "female"))
    assert np.array_equal(read_cohort(path, task).measured("glucose"), ward["glucose"].notna())

    named = ward.assign(sex=frame["sex"].map(labels["sex"]))
    by_label = draft_task(named, "stay", "charted")
    assert read_cohort(path, by_label).to_frame()["sex"].tolist() == named["sex"].tolist()


def test_the_sheet_is_found_or_asked_for(ward, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Exported for the audit"]}).to_excel(book, sheet_name="Notes")
        ward.to_excel(book, sheet_name="2023")
        ward[:120].to_excel(book, sheet_name="2024")
    with pytest.raises(HealthGymError, match="one of '2023', '2024'"):
        draft_task(path, "stay", "charted")
    assert len(read_cohort(path, draft_task(path, "stay", "charted", sheet="2024"))) == 20


def test_a_workbook_keeps_zeros_that_are_only_shown_and_survives_a_far_off_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "site"])
    for number in range(30):
        book.active.append([number, 7 + 5 * (number % 2)])
        book.active.cell(number + 2, 2).number_format = "000"
    book.active["XFD200000"] = "stray"
    book.save(tmp_path / "t.xlsx")
    assert draft_task(tmp_path / "t.xlsx", "id").variable("site").labels == ("007", "012")


def test_a_csv_file_has_a_byte_order_mark_only_where_excel_needs_one(ward, tmp_path):
    for frame, start in ((ward, b"\xef\xbb\xbfstay"), (ward.drop(columns="unit"), b"stay")):
        read_cohort(frame, draft_task(frame, "stay", "charted")).take(np.array([1])).save(tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_bytes().startswith(start)


def packed_workbook(path):
    pd.DataFrame({"id": [1]}).to_excel(path, engine="openpyxl")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as book, book.open("xl/media/a.bin", "w") as member:
        for _ in range(120):
            member.write(bytes(2**20))


def one_text_in_many_cells(path):
    cells = pd.Categorical.from_codes(np.zeros(200_000, dtype=int), ["x" * 100_000])
    pd.DataFrame({"id": range(200_000), "x": cells}).to_parquet(path)


def long_rows(path):
    path.write_bytes(gzip.compress(b"id,x\n") + gzip.compress(b"1," + b"x" * 2**21 + b"\n") * 1_000)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize(
    ("name", "write"), [("t.xlsx", packed_workbook), ("t.parquet", one_text_in_many_cells), ("t.csv.gz", long_rows)]
)
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused_in_little_memory(tmp_path, name, write):
    write(tmp_path / name)
    script = "import sys, healthgym_env.cli as c; c.main(sys.argv[1:]); print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", script, "init", tmp_path / name, "--id", "id", "--out", tmp_path / "task.toml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "unpacks past the limit" in result.stderr
    assert int(result.stdout.partition("VmHWM:")[2].split()[0]) < 400_000  # kB


@pytest.mark.parametrize("cell", ['"two\nlines, ""quoted"""', "5'11\""])
def test_blocks_of_a_text_file_end_with_a_row(make_task, save, monkeypatch, cell):
    monkeypatch.setattr(text, "_BATCH_BYTES", 100)
    path = save("id,note,x\n" + "".join(f"{number},{cell},{number}\n" for number in range(200)))
    assert read_cohort(path, make_task('name = "x"', head="")).column("x").tolist() == list(range(200))
