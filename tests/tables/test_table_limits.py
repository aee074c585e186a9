"""Past a limit, the refusal comes before the memory is taken."""

import gzip
import subprocess
import sys

import pandas as pd
import pytest

from healthgym_env import HealthGymError, draft_task, limits, read_cohort

X = 'name = "x"'


def test_a_long_stay_names_its_patient(make_task):
    frame = pd.DataFrame({"id": "a", "t": [0, 10**12], "x": 1})
    with pytest.raises(HealthGymError, match=r"patient a has 1,000,000,000,001 steps, and the limit is 10,000"):
        read_cohort(frame, make_task(X))


def test_a_stay_may_outlast_the_horizon_but_not_max_rows(make_task):
    frame = pd.DataFrame({"id": "a", "t": range(30), "x": 1})
    assert read_cohort(frame, make_task(X)).lengths.tolist() == [30]
    with pytest.raises(HealthGymError, match="`max_rows` is 20"):
        read_cohort(frame, make_task(X, head='time = "t"\nmax_rows = 20'))


def test_a_step_that_is_far_too_fine_is_refused(make_task):
    frame = pd.DataFrame({"id": list(range(200)) * 2, "t": [0] * 200 + [6] * 200, "x": 1})
    with pytest.raises(HealthGymError, match="over 99%"):
        read_cohort(frame, make_task(X, head='time = "t"\nstep = "1min"\ntime_unit = "day"'))


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CELLS"])
@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
def test_rows_and_cells_are_limited_in_every_format(make_task, monkeypatch, tmp_path, kind, limit):
    monkeypatch.setattr(limits, limit, 100)
    source = frame = pd.DataFrame({"id": range(200), "t": 0, "x": 1})
    if kind != "frame":
        getattr(frame, f"to_{kind}")(source := tmp_path / f"table.{kind}")
    with pytest.raises(HealthGymError, match="past the limit"):
        read_cohort(source, make_task(X))


@pytest.mark.parametrize("count", [limits.MAX_VARIABLES + 1, limits.MAX_COLUMNS + 1, 200_000])
def test_too_many_columns_are_refused(save, count):
    path = save("id," + ",".join(f"c{place}" for place in range(count)) + "\na" + ",1" * count)
    with pytest.raises(HealthGymError, match="past the limit"):
        draft_task(path, "id")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_an_oversized_file_is_refused_in_little_memory(save):
    million_rows = gzip.compress(b"1,1,1\n" * 1_000_000)
    path = save(gzip.compress(b"id,t,x\n") + million_rows * (limits.MAX_ROWS // 1_000_000 + 1), "huge.csv.gz")
    script = "import sys, healthgym_env.cli as c; c.main(sys.argv[1:]); print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", script, "init", path, "--id", "id", "--out", path.with_name("task.toml")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "unpacks past the limit of 200 times" in result.stderr
    assert int(result.stdout.partition("VmHWM:")[2].split()[0]) < 400_000  # kB; reading it would take 750,000
