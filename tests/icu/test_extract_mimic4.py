"""MIMIC-IV as it is downloaded: by hand, and against the same events in MEDS form."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import linear_sum_assignment

from healthgym_env import HealthGymError, read_cohort
from healthgym_env.cli import main
from healthgym_env.offline import transitions
from healthgym_env.sources import extract
from healthgym_env.sources.mimic import ITEMS

pytestmark = pytest.mark.filterwarnings("ignore:.*no stay has a reading")

# The columns of mimic-code's schema.
LAYOUT = {
    "icu/chartevents": "subject_id hadm_id stay_id charttime storetime itemid value valuenum valueuom warning",
    "icu/outputevents": "subject_id hadm_id stay_id charttime storetime itemid value valueuom",
    "hosp/labevents": """labevent_id subject_id hadm_id specimen_id itemid charttime storetime value valuenum valueuom
        ref_range_lower ref_range_upper flag priority comments""",
    "icu/inputevents": """subject_id hadm_id stay_id starttime endtime storetime itemid amount amountuom rate rateuom
        orderid linkorderid ordercategoryname secondaryordercategoryname ordercomponenttypedescription
        ordercategorydescription patientweight totalamount totalamountuom isopenbag continueinnextdept
        statusdescription originalamount originalrate""",
}


def as_downloaded(folder):
    for path in list(folder.iterdir()):
        module = folder / ("icu" if path.name.startswith(("icu", "chart", "input", "output")) else "hosp")
        module.mkdir(exist_ok=True)
        path.rename(module / path.name)


@pytest.mark.parametrize("ending", [".csv", ".csv.gz"])
@pytest.mark.parametrize("named", ["mimic-iv-3.1", "."])
def test_the_command_reads_a_download(mimic4, tmp_path, ending, named):
    mimic4.path /= "mimic-iv-3.1"
    mimic4.add("labevents", (1, 51265, 30, "___", 90), (1, 50912, 30, 'Hemolysed, "see\nnote"', None))
    mimic4.add("outputevents", (100, 226559, 100, 200))
    mimic4.add(
        "inputevents",
        (100, 221906, 200, 300, 1, "mg", 0.1, "mcg/kg/min", "ChangeDose/Rate"),
        (100, 229617, 500, 560, 1, "mg", 0.3, "mcg/kg/min", "FinishedRunning"),
        (100, 225158, 120, 360, 1000, "mL", 250, "mL/hour", "FinishedRunning"),
    )
    as_downloaded(mimic4.write(ending))
    out = tmp_path / "sepsis.parquet"
    assert main(["extract", "sepsis", "--source", "mimic4", str(mimic4.path.parent / named), "--out", str(out)]) == 0
    expected = {
        "MaxVaso": [0.1, 0.1, 0.3],
        "Input4H": [500, 500, 0],
        "Output4H": [200, 0, 0],
        "PlateletsCount": [90] * 3,
        "Age": [60] * 3,
    }
    cohort = read_cohort(out, "sepsis")
    assert {name: cohort.column(name)[:3].tolist() for name in expected} == expected


def test_a_stay_without_an_end_is_dropped(mimic4):
    mimic4.add("icustays", (1, 11, 101, "Medical Intensive Care Unit (MICU)", 0, None))
    for task in ("hypotension", "sepsis"):
        assert mimic4.extract(task, relaxed=False).cohort.ids.tolist() == [100]


def test_half_a_download_is_named(mimic4):
    as_downloaded(mimic4.write())
    with pytest.raises(HealthGymError, match="has no table patients"):
        extract("sepsis", "mimic4", mimic4.path / "icu")


def orders_of(events, weights):
    """The demo's starts and ends, paired so that rates explain amounts. Unlike the extractor, this knows weights."""
    drugs = {item: name for name, items in ITEMS["vasopressors"].items() for item in items}
    orders = []
    for (_, item), own in events[events.kind.str.startswith("INFUSION")].groupby(["subject_id", "itemid"]):
        starts, ends = own[own.kind == "INFUSION_START"], own[own.kind == "INFUSION_END"]
        unit = {None: "mL/hour", "vasopressin": "units/hour"}.get(drugs.get(item), "mcg/kg/min")
        hourly = starts.valuenum.to_numpy()
        if unit == "mcg/kg/min":  # and amounts are in mg
            hourly = hourly * 0.06 * weights.reindex(zip(starts.subject_id, starts.charttime, strict=True)).to_numpy()
        hours = (ends.charttime.to_numpy() - starts.charttime.to_numpy()[:, None]) / np.timedelta64(1, "h")
        misfit = abs(hourly[:, None] * hours / ends.valuenum.to_numpy().clip(1e-9) - 1).clip(max=1e3)
        _, partners = linear_sum_assignment(np.where(hours <= 0, 1e9, np.where(np.isnan(misfit), hours, misfit)))
        ends = ends.iloc[partners]
        orders.append(starts.assign(endtime=ends.charttime.to_numpy(), amount=ends.valuenum.to_numpy(), rateuom=unit))
    orders = pd.concat(orders).rename(columns={"charttime": "starttime", "valuenum": "rate"})
    return orders.assign(orderid=range(len(orders)), statusdescription="FinishedRunning")


@pytest.fixture(scope="module")
def demo(open_data, tmp_path_factory):
    """Folders of the open MEDS demo: as it is, in the raw layout, and as MIMIC_IV_MEDS would now convert that."""
    source, raw, recoded = open_data / "mimic4_demo_meds", *map(tmp_path_factory.mktemp, ("raw", "recoded"))
    for path in source.glob("*.csv.gz"):
        shutil.copyfile(path, raw / path.name)
        shutil.copyfile(path, recoded / path.name)
    as_downloaded(raw)

    events = pd.read_parquet(source / "events.parquet").rename(columns={"time": "charttime", "value": "valuenum"})
    weights = events[events.code.str.startswith("SUBJECT_WEIGHT")].groupby(["subject_id", "charttime"]).valuenum.mean()
    codes = pd.Series(events.code.unique(), events.code.unique())
    parts = codes.str.extract(r"^(?P<kind>LAB|INFUSION_\w+|SUBJECT_FLUID_OUTPUT)//(?P<itemid>\d+)").dropna()
    events = events.merge(parts.astype({"itemid": int}), left_on="code", right_index=True)
    # A row belongs to the nearest stay.
    stays = pd.read_csv(source / "icustays.csv.gz", parse_dates=["intime", "outtime"])
    times = events[["subject_id", "charttime"]].drop_duplicates().merge(stays)
    times["outside"] = np.maximum(times.intime - times.charttime, times.charttime - times.outtime)
    nearest = times.sort_values("outside").drop_duplicates(["subject_id", "charttime"])
    events = events.merge(nearest[["subject_id", "charttime", "hadm_id", "stay_id"]])

    is_lab, is_chart = (
        (events.kind == "LAB") & (events.itemid < 220000),
        (events.kind == "LAB") & (events.itemid >= 220000),
    )
    tables = {
        "icu/chartevents": events[is_chart],
        "icu/outputevents": events[events.kind == "SUBJECT_FLUID_OUTPUT"],
        "hosp/labevents": events[is_lab],
        "icu/inputevents": orders_of(events, weights),
    }
    for name, table in tables.items():
        table = table.assign(value=table.get("valuenum"))
        table.reindex(columns=LAYOUT[name].split()).to_csv(raw / f"{name}.csv", index=False)

    chart, output, labs, orders = tables.values()
    readings = pd.concat(
        [chart, output, labs.assign(code=labs.code.str.replace("LAB//", "LAB//RESULT//"), stay_id=None)]
    )
    starts = orders.assign(
        charttime=orders.starttime, valuenum=orders.rate, unit=orders.rateuom, statusdescription=None
    )
    ends = orders.assign(charttime=orders.endtime, valuenum=orders.amount, code=orders.code.str.replace("START", "END"))
    names = {"charttime": "time", "valuenum": "numeric_value", "stay_id": "icustay_id", "orderid": "order_id"}
    pd.concat([readings, starts, ends]).rename(columns=names).to_parquet(recoded / "events.parquet")
    return source, raw, recoded


@pytest.mark.parametrize(("task", "stays"), [("hypotension", 62), ("sepsis", 83)])
def test_the_demo_gives_the_same_cohort_raw_and_in_meds_form(demo, task, stays):
    source, raw_folder, recoded_folder = demo
    raw = extract(task, "mimic4", raw_folder, relaxed=True)
    meds, recoded = (extract(task, "mimic4-meds", folder, relaxed=True) for folder in (source, recoded_folder))
    assert raw.attrition.kept == stays
    for other in (meds, recoded):
        assert other.attrition == raw.attrition
        assert (other.cohort.ids == raw.cohort.ids).all()
        assert (other.cohort.actions == raw.cohort.actions).all()
    assert recoded.cohort.values == approx(raw.cohort.values, rel=1e-6, abs=1e-4)  # MEDS holds float32

    # The demo's events name no stay, so a sepsis stay's first step can see the end of one from the day before.
    icu = pd.read_csv(source / "icustays.csv.gz", parse_dates=["intime", "outtime"]).sort_values("intime")
    soon_back = icu.stay_id[icu.intime - icu.groupby("subject_id").outtime.shift() < pd.Timedelta(days=1)]
    differs = ~np.isclose(meds.cohort.values, raw.cohort.values, rtol=1e-6, atol=1e-4)
    rows = differs[:, [not variable.total_of for variable in raw.cohort.task.columns]].any(axis=1)
    assert rows.sum() == {"hypotension": 0, "sepsis": 2}[task]
    assert np.isin(np.repeat(raw.cohort.ids, raw.cohort.lengths)[rows], soon_back).all()
    assert not raw.cohort.steps[rows].any()


def test_uncharted_urine_earns_no_waiver_once_the_file_is_read_again(mimic4, tmp_path):
    """The pressure is 60 throughout, which costs 0.05 unless the next hour has 30 mL of urine."""
    mimic4.add("outputevents", (100, 226559, 70, 200), (100, 226559, 250, 10))
    out = tmp_path / "out.csv"
    assert main(["extract", "hypotension", "--source", "mimic4", str(mimic4.write()), "--out", str(out)]) == 0
    assert transitions(read_cohort(out, "hypotension")).rewards[:5] == approx([0, -0.05, -0.05, -0.05, -0.05])


def test_uncharted_urine_is_a_failing_kidney_once_the_file_is_read_again(mimic4, tmp_path):
    """The renal score goes 0, 4, 4, 3, 0. A point costs 0.125, and a step without change 0.025."""
    mimic4.add("outputevents", (100, 226559, 70, 400), (100, 226559, 800, 50), (100, 226559, 1000, 300))
    out = tmp_path / "out.csv"
    assert main(["extract", "sepsis", "--source", "mimic4", str(mimic4.write()), "--out", str(out)]) == 0
    assert transitions(read_cohort(out, "sepsis")).rewards[:4] == approx([-0.5, -0.025, 0.125, 0.375])
