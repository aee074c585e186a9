"""The rules of the two ICU cohorts, written once for all sources."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import notify
from healthgym_env.filling import fill_gaps
from healthgym_env.rewards.sofa import sofa
from healthgym_env.sources import events, oxygen
from healthgym_env.sources.database import Database
from healthgym_env.sources.rows import Rows
from healthgym_env.sources.selection import Selection
from healthgym_env.tasks import Task

HOUR = 60
_HYPOTENSION_EVENTS = {
    "MAP": ("MeanBP",),
    "diastolic_bp": ("DiaBP",),
    "systolic_bp": ("SysBP",),
    "urine": ("Urine", "TheatreUrine", "Irrigant"),
    "ALT": ("SGPT",),
    "AST": ("SGOT",),
    "PO2": ("PaO2",),
    "lactic_acid": ("Lactate",),
    "serum_creatinine": ("Creatinine",),
    "FiO2": ("FiO2",),
    "GCS_total": ("GCS",),
}
_SEPSIS_STATICS = {"Age": "age", "Gender": "female", "ReAd": "readmitted", "Died": "died"}

_VASOPRESSORS = "FROM stream WHERE name = 'Vasopressor' AND value IS NOT NULL"
_BOLUSES = """
    SELECT stay, minute, minute + 1 / 64 AS until, value FROM stream
    WHERE name = 'BolusFluid' AND value >= 250 AND until - minute < 60"""


@dataclass
class Extractor:
    db: Database
    source: events.Source
    task: Task
    selection: Selection
    keep_undosed: bool
    origin: str  # in words

    def hypotension(self) -> Cohort:
        require = self.selection.require
        require("age >= 18", "under 18, or of unknown age")
        if self.selection.relaxed:
            require(f"minutes > {HOUR}", "shorter than two steps")
        else:
            require("NOT carevue", "charted in CareVue")
            require("first_of_admission", "not the first ICU stay of the admission")
            require("medical", "first unit not a medical ICU")
            require(f"minutes >= {24 * HOUR}", "shorter than 24 hours")
        self._set_window("0", f"{self.task.horizon * HOUR}")
        self._read_treatments("name = 'UntimedBolus'")
        self._read(_HYPOTENSION_EVENTS)
        require(
            """stay IN (SELECT stay FROM stream WHERE name = 'MeanBP' AND value > 0 AND value <= 65 AND minute >= 0
            GROUP BY stay HAVING count(*) >= 7)""",
            "fewer than 7 MAP readings of 65 or less in the first 48 hours",
        )

        oxygen.estimate_fio2(self.db, HOUR)
        rows = Rows(self.db, self.task, HOUR)
        rows.add_readings(_HYPOTENSION_EVENTS)
        rows.add_doses("fluid_boluses", _BOLUSES, "value")
        rows.add_doses("vasopressors", _VASOPRESSORS, "value * overlap")
        values, lengths = self._binned(rows, _HYPOTENSION_EVENTS)
        fio2, levels = values[:, self.task.index["FiO2"]], self.task.variable("FiO2").levels
        np.copyto(fio2, levels[np.searchsorted(levels, fio2, side="right") - 1], where=~np.isnan(fio2))
        values[:, self.task.index["urine_m"]] = self._settle_urine(values[:, self.task.index["urine"]], lengths)
        return _within_ranges(self._cohort(values, lengths, "GCS_total"))

    def sepsis(self) -> Cohort:
        require, step = self.selection.require, 4 * HOUR
        require("age >= 18", "under 18, or of unknown age")
        require("female IS NOT NULL AND died IS NOT NULL", "sex or outcome not recorded")
        self._find_onsets()
        opens = f"greatest(onset - {24 * HOUR}, 0)"
        longest = f"{opens} + {self.task.horizon * step}"
        self._set_window(opens, longest if self.selection.relaxed else f"onset + {48 * HOUR}")
        require(f"closes - opens > {step}", "fewer than two steps in the ICU")
        self._read_treatments()
        readings = [v for v in self.task.declared if v.role == "observed" and not v.is_lagged]
        sources = {v.name: (v.name,) for v in readings} | {"Output4H": ("Urine", "VoidedUrine", "Irrigant")}
        self._read(sources)

        oxygen.estimate_fio2(self.db, step)
        rows = Rows(self.db, self.task, step)
        rows.add_readings(sources)
        rows.look_back([variable.name for variable in readings if variable.aggregate is None])
        rows.add_doses("Input4H", "FROM stream WHERE name = 'Fluid'", "value * overlap / (until - minute)")
        rows.add_doses("MaxVaso", _VASOPRESSORS, "value")
        values, lengths = self._binned(rows, sources)
        for name, column in _SEPSIS_STATICS.items():
            values[:, self.task.index[name]] = np.repeat(self._of_stays(f"{column}::DOUBLE"), lengths)
        ventilated = values[:, self.task.index["Mech"]]
        ventilated[np.isnan(ventilated) & np.repeat(self._of_stays("ventilation_recorded"), lengths)] = 0
        has_urine = self._settle_urine(values[:, self.task.index["Output4H"]], lengths)

        cohort = self._cohort(values, lengths, "GCS")
        cohort = self.selection.keep(cohort, _peak(cohort, _observed_sofa(cohort, has_urine)) >= 2, "peak SOFA below 2")
        urine, intake = (_peak(cohort, cohort.column(name)) for name in ("Output4H", "Input4H"))
        plausible = (urine <= 12_000) & (intake <= 10_000)
        return _within_ranges(self.selection.keep(cohort, plausible, "over 12 L of urine or 10 L of fluid in one step"))

    def _find_onsets(self) -> None:
        """The first suspected infection from a day before the stay to its end; if relaxed, else a diagnosis."""
        self.source.infections(self.db)
        if self.selection.relaxed:
            self.source.diagnoses(self.db)
        self.db.sql(f"""
            ALTER TABLE stays ADD onset DOUBLE;
            CREATE VIEW suspicions AS
            SELECT stay, least(a.minute, c.minute) AS minute
            FROM (FROM stream WHERE name = 'Antibiotic') a JOIN (FROM stream WHERE name = 'Culture') c USING (stay)
            WHERE c.minute - a.minute BETWEEN -{72 * HOUR} AND {24 * HOUR};
        """)
        for signs in ("suspicions", "(FROM stream WHERE name = 'SepsisDiagnosis')"):
            self.db.sql(f"""
                UPDATE stays SET onset = (
                    SELECT min(minute) FROM {signs} s
                    WHERE s.stay = stays.stay AND minute >= -{24 * HOUR} AND minute < minutes
                ) WHERE onset IS NULL
            """)
        reason = "no antibiotic close to a culture" + ", and no diagnosis of sepsis" * self.selection.relaxed
        self.selection.require("onset IS NOT NULL", reason)

    def _set_window(self, opens: str, closes: str) -> None:
        self.db.sql(f"""
            CREATE OR REPLACE TABLE stays AS
            SELECT *, {opens}::DOUBLE AS opens, least({closes}, minutes) AS closes, true AS dosed FROM stays
        """)

    def _read_treatments(self, untimed: str = "false") -> None:
        """A stay whose doses are not known is never passed off as untreated."""

        def never(event: str) -> str:
            return f"""stay NOT IN (SELECT stay FROM stream JOIN stays USING (stay)
                WHERE {event} AND until > opens AND minute < closes)"""

        self.source.treatments(self.db)
        for condition, otherwise in {
            "infusions_recorded": "the hospital reports no infusions",
            never("name = 'Vasopressor' AND value IS NULL"): "a vasopressor was given in an unknown dose",
            f"fluids_recorded AND {never(untimed)}": "intravenous fluids not charted, or too seldom",
        }.items():
            if self.keep_undosed:
                self.db.sql(f"UPDATE stays SET dosed = false WHERE ({condition}) IS NOT TRUE")
            else:
                self.selection.require(condition, otherwise)

    def _read(self, sources: Mapping[str, tuple[str, ...]]) -> None:
        self.source.readings(self.db, {*events.GCS_PARTS, *oxygen.EVENTS}.union(*sources.values()))
        events.total_gcs(self.db)
        oxygen.mark_ventilation(self.db)

    def _binned(self, rows: Rows, readings: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """A source that codes a variable in a way that we do not know must not pass for a healthy cohort."""
        values, lengths = rows.binned()
        if absent := [name for name in readings if np.isnan(values[:, self.task.index[name]]).all()]:
            notify(f"{self.db.folder}: no stay has a reading of {', '.join(absent)}, so each holds a constant.")
        return values, lengths

    def _settle_urine(self, urine: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """An amount is never carried forward: set it to 0 where none was charted, in place. Returns where some was."""
        is_charted = ~np.isnan(urine)
        urine[~is_charted & np.repeat(self._of_stays("urine_recorded"), lengths)] = 0
        np.maximum(urine, 0, out=urine)  # more irrigant can run in than has yet come out
        return is_charted

    def _cohort(self, values: np.ndarray, lengths: np.ndarray, gcs: str) -> Cohort:
        task, dosed = self.task, np.repeat(self._of_stays("dosed"), lengths)
        doses = task.places("action")
        values[:, doses] = np.where(dosed[:, None], np.nan_to_num(values[:, doses]), np.nan)
        values[:, task.index[gcs]] = np.floor(values[:, task.index[gcs]] + 0.5)
        ids, persons = self._of_stays("stay"), self._of_stays("coalesce(person::TEXT, 'stay ' || stay)").astype(str)
        return Cohort(task, fill_gaps(task, values, lengths), lengths, ids, self.origin, persons)

    def _of_stays(self, column: str) -> np.ndarray:
        return np.asarray(self.db.sql(f"SELECT {column} AS it FROM stays ORDER BY stay").fetchnumpy()["it"])


def _peak(cohort: Cohort, column: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(column, cohort.starts)


def _observed_sofa(cohort: Cohort, has_urine: np.ndarray) -> np.ndarray:
    """SOFA from readings alone: neither the default PaO2 nor a step without an entry for urine is a failing organ."""
    row = {variable.name: cohort.column(variable.name) for variable in cohort.task.declared}
    row["PaO2"] = np.where(cohort.measured("PaO2"), row["PaO2"], np.inf)
    row["Output4H"] = np.where(has_urine, row["Output4H"], np.inf)
    return sofa(row, row["MaxVaso"])


def _within_ranges(cohort: Cohort) -> Cohort:
    """Readings were checked one by one, but their sums can still be too high."""
    low, high = np.array([v.bounds if v.aggregate else (-np.inf, np.inf) for v in cohort.task.columns]).T
    return replace(cohort, values=cohort.values.clip(low, high))
