"""Cells and files as people type and save them."""

import gzip

import numpy as np
import pandas as pd
import pytest

from healthgym_env import HealthGymError, Notice, read_cohort

X = 'name = "x", range = [0, 10], default = 5'
SEX = 'name = "sex", type = "binary", role = "static", codes = [1, 2], labels = ["M", "Fé"]'
CLEAN = "id,t,x,sex\na,0,1.5,M\na,1,,M\nb,0,1234.25,Fé\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-16"),
        ("\ufeffRéanimation\r\n" + CLEAN.replace(",", "\t")).encode("utf-16-be"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u00a0234"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace("\na,1", "\n\n   \n,,,\na,1") + ",,,\n\n",
        "Ward report, 2024\n\n# exported today\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("id,t,x,sex", "ID ,T, X,Sex"),
        CLEAN.replace("1.5,M", "15e-1, m ").replace("Fé", "FE\u0301."),
        CLEAN.replace("M", "1.0").replace("Fé", "2"),
        *(CLEAN.replace(",,", f",{blank},") for blank in ("NA", "n/a", "NaN", "NULL", "-", ".", " ", "#N/A")),
        'sex,note,x,t,id\nFé,"two\nlines",1234.25,0,b\nM,,,1,a\nM,x,1.5,0,a\n',
    ],
)
def test_every_way_of_saving_gives_the_same_cohort(make_task, save, text):
    cohort = read_cohort(save(text), make_task(X, SEX))
    assert cohort.ids.tolist() == ["a", "b"]
    assert cohort.values.tolist() == [[1.5, 1, 1, 1], [1.5, 1, 0, 1], [1234.25, 2, 1, 1]]


def test_every_kind_of_source_gives_the_same_cohort(make_task, save, tmp_path):
    task, frame = make_task(X, SEX), pd.read_csv(save(CLEAN))
    frame.to_parquet(tmp_path / "TABLE.PARQUET")
    sources = [
        tmp_path / "TABLE.PARQUET",
        save(gzip.compress(CLEAN.encode()), "table.csv.gz"),
        frame.set_index(["id", "t"]),
        frame.astype({"sex": "category", "x": "Float32"}),
        frame.assign(x=[1.5, "NA", "1234.25"]),
    ]
    for source in sources:
        assert np.array_equal(read_cohort(source, task=task).values, read_cohort(frame, task).values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,t,x,sex\n", "no rows"),
        ("id,t,x,sex\n,,,\n", "no rows"),
        (CLEAN.replace("x,", "y,", 1), "no column 'x'. It has: 'id', 't', 'y', 'sex'"),
        ("id,t,x,x,sex\na,0,1,2,M\n", "more than one column named 'x'"),
        (CLEAN.replace("1.5", "high"), "column 'x' has 'high' for patient a .*not a finite number"),
        (CLEAN.replace("1.5", "inf"), "'inf' for patient a"),
        (CLEAN.replace("1.5", "1.5 mg"), "'1.5 mg' for patient a"),
        ('id,t,x,sex\na,0,"1,234",M\n', "decimals or thousands"),
        (CLEAN.replace("Fé", "3"), "column 'sex' has '3' for patient b .*not one of the task's levels"),
        (CLEAN.replace("a,1", "a,0"), "column 't' has '0' for patient a .*repeated"),
        (CLEAN.replace("a,1", ",1"), "every row needs an id"),
        (CLEAN.replace("a,1", "a,soon"), "'soon' for patient a .*no time"),
        (CLEAN.replace("a,1", "a,0.5"), "whole number"),
        (CLEAN.replace("a,", "1.23457E+11,"), "rounded this id"),
        (CLEAN + "Total,,1235.75,\n", "row of totals"),
        (CLEAN + "c,0\n", "Expected 4 columns, got 2"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (CLEAN.encode() + b"c,0,1,\x81\n", "not wholly in UTF-8"),
    ],
)
def test_bad_input_gets_one_error_that_names_the_file(make_task, save, text, message):
    with pytest.raises(HealthGymError, match=rf"table\.csv: .*{message}"):
        read_cohort(save(text), make_task(X, SEX))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.parquet", "not a Parquet file"),
        ("t.xlsx", "no workbook"),
        ("t.xls", "Save it as"),
        ("t.sav", "not a .sav file"),
        ("t.feather", "not a Feather"),
        ("t.zip", "cannot be"),
        ("t.csv.gz", "cannot be"),
    ],
)
def test_a_file_of_another_format_is_refused(make_task, save, name, message):
    with pytest.raises(HealthGymError, match=message):
        read_cohort(save(CLEAN, name), make_task(X))


def test_a_missing_file_is_named(make_task):
    with pytest.raises(HealthGymError, match=r"absent\.csv: there is no such file"):
        read_cohort("absent.csv", make_task(X))


def test_a_detection_limit_is_read_as_the_limit_with_a_notice(make_task, save):
    with pytest.warns(Notice, match="'<40' are read as the limit"):
        cohort = read_cohort(save("id,t,x\na,0,<40\na,1,> 1e6\na,2,≤0.5\na,3,\u22122\n"), make_task(X))
    assert cohort.column("x").tolist() == [40, 1e6, 0.5, -2]


def test_a_point_marks_thousands_where_the_table_has_decimal_commas(make_task, save):
    cohort = read_cohort(save("id;t;x;y\na;0;1.234;0,5\n"), make_task(X, 'name = "y"'))
    assert cohort.values[0, :2].tolist() == [1234, 0.5]


def test_the_task_can_add_spellings_of_a_blank(make_task, save):
    task = make_task(X, head='time = "t"\nblanks = ["Pending", "-999"]')
    cohort = read_cohort(save("id,t,x\na,0,pending\na,1,2\na,2,-999.0\n"), task)
    assert cohort.column("x").tolist() == [5, 2, 2]
    assert cohort.measured("x").tolist() == [False, True, False]


def test_a_declared_label_is_never_a_blank_and_a_number_is_no_undeclared_code(make_task, save):
    task = make_task('name = "x", type = "categorical", labels = ["NA", "-", "c", "C"]')
    assert read_cohort(save("id,t,x\na,0,C\na,1,NA\na,2,-\na,3,c\n"), task).column("x").tolist() == [3, 0, 1, 2]
    with pytest.raises(HealthGymError, match="not one of"):
        read_cohort(save("id,t,x\na,0,1\n"), task)


def test_float32_matches_codes_and_keeps_its_shortest_decimals(make_task):
    frame = pd.DataFrame({"id": 1, "t": [0, 1], "x": np.float32([0.1, 7.35]), "fio2": np.float32([0.3, 0.7])})
    task = make_task(X, 'name = "fio2", type = "categorical", codes = [0.3, 0.7]')
    for table in (frame, frame.astype({"fio2": float})):
        assert read_cohort(table, task).values[:, :2].tolist() == [[0.1, 0.3], [7.35, 0.7]]


def test_ids_keep_their_zeros_and_whole_ids_become_integers(make_task, save):
    assert read_cohort(save("id,t,x\n007,0,1\n7,0,1\n"), make_task(X)).ids.tolist() == ["007", "7"]
    assert read_cohort(save("id,t,x\n10,0,1\n9.0,0,1\n9,1,1\n"), make_task(X)).ids.tolist() == [9, 10]
    frame = pd.DataFrame({"id": [1234567890123.0], "t": 0, "x": 1})
    assert read_cohort(frame, make_task(X)).ids.tolist() == [1234567890123]
