"""Joins the patient's body and the clinic, and writes the chart."""

import numpy as np

from healthgym_env.simulation import noise
from healthgym_env.simulation.hiv_reference import body as bodies
from healthgym_env.simulation.hiv_reference import clinic, drugs
from healthgym_env.simulation.patients import Patients
from healthgym_env.tasks import load_task

FEMALE = 0.22
ETHNIC = np.array([0.04, 0.14, 0.33, 0.49])
ALREADY_TREATED = 0.30
_FIRST_CHART, _BODY, _CARE, _MONTH, _LAB = range(5)  # noise streams


class ReferenceSimulator:
    """The `Simulator` behind HealthGym-HIV-Reference-v0.

    A given first chart is conditioned on exactly. Later given charts set the viral load and the CD4 count where they
    were measured; resistance and adherence are then drawn forward, not inferred.
    """

    def __init__(self) -> None:
        self.task = task = load_task("hiv")
        self._at = task.index
        self._actions = task.places("action")
        self._regimen = np.array([task.index[name] for name in drugs.COLUMNS])
        self._additions = [task.index[name] for name in ("Comp. INI", "Extra PI", "Extra pk-En")]
        self._never_blank = np.array([task.index[flag.name] for flag in task.derived_flags.values()])

    def start(self, keys: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        steps = np.zeros(len(keys), dtype=np.int64)
        charts = self._first_charts(keys, steps) if charts is None else charts.copy()
        load, cd4, share = (charts[:, self._at[name]] for name in ("VL", "CD4", "Rel CD4"))
        draws = _draw(keys, steps, 4, len(drugs.FAMILIES), _BODY)
        hidden = bodies.new_body(np.log10(np.maximum(load, 1)), np.maximum(cd4, 1), share, *draws)
        hidden |= {"action": np.full(len(keys), -1), "months on regimen": steps.copy(), "months untested": steps.copy()}
        probs = np.tile(clinic.FIRST_CHOICE, (len(keys), 1))
        return Patients(keys.copy(), steps, charts, np.zeros(len(keys), dtype=bool), probs, hidden)

    def advance(self, patients: Patients, actions: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        at, keys, steps, given = self._at, patients.keys, patients.steps + 1, charts is not None
        begun = actions != patients.hidden["action"]
        adding, adhering, recording = noise.uniform(keys, steps, 3, _CARE).T

        charts = (patients.charts if charts is None else charts).copy()
        if not given:
            charts[:, self._never_blank] = 1
            charts[:, self._actions] = self.task.action_values[actions]
            if begun.any():
                charts[np.ix_(begun, self._additions)] = clinic.additions(actions[begun], adding[begun])
        regimen = tuple(charts.take(self._regimen, axis=1).astype(int).T)
        hidden = bodies.adhere(patients.hidden, regimen, begun & (steps > 1), adhering)
        hidden = bodies.live(hidden, regimen, *_draw(keys, steps, 2, len(drugs.FAMILIES), _MONTH))
        if given:
            load, cd4 = (
                np.where(self._measured(charts, name), np.maximum(charts[:, at[name]], 1), np.nan)
                for name in ("VL", "CD4")
            )
            hidden = bodies.match(hidden, np.log10(load), cd4)
        else:
            charts[:, at["Drug (M)"]] = begun | (recording < np.where(hidden["lapsed"], 0.1, 0.94))
            self._test(charts, hidden, *_draw(keys, steps, 3, 2, _LAB))

        tested = self._measured(charts, "VL")
        hidden["action"] = actions.copy()
        hidden["months untested"] = np.where(tested, 0, hidden["months untested"] + 1)
        hidden["months on regimen"] = months = np.where(begun, 1, hidden["months on regimen"] + 1)
        probs = clinic.regimen_probs(actions, months, charts[:, at["VL"]], tested)
        return Patients(keys, steps, charts, steps >= self.task.horizon - 1, probs, hidden)

    def _first_charts(self, keys: np.ndarray, steps: np.ndarray) -> np.ndarray:
        normals, uniforms = _draw(keys, steps, 3, 3, _FIRST_CHART)
        (virus, cells, others), (gender, ethnic, treated) = normals.T, uniforms.T
        load = np.where(treated < ALREADY_TREATED, 1.6 + 0.5 * virus, bodies.SET_POINT + bodies.SET_POINT_SD * virus)
        cd4 = 520 * np.exp(0.6 * cells - 0.14 * np.maximum(load - 2, 0))
        charts = np.tile(self.task.initial_chart, (len(keys), 1))
        charts[:, np.setdiff1d(self._never_blank, self.task.lagged)] = 1
        charts[:, self._at["Gender"]] = 1 + (gender < FEMALE)
        charts[:, self._at["Ethnic"]] = 1 + noise.choose(ETHNIC[None], ethnic)
        charts[:, [self._at["VL (M)"], self._at["CD4 (M)"]]] = 1
        self._report(charts, load, cd4, 1250 * np.exp(0.45 * others))
        return charts

    def _test(self, charts: np.ndarray, hidden: bodies.Body, normals: np.ndarray, uniforms: np.ndarray) -> None:
        chance = clinic.testing_chance(hidden["months untested"], charts[:, self._at["VL"]], hidden["lapsed"])
        tested = uniforms[:, 0] < chance
        counted = uniforms[:, 1] < np.where(tested, 0.8, 0.02)
        charts[:, self._at["VL (M)"]], charts[:, self._at["CD4 (M)"]] = tested, counted
        if not (tested.any() or counted.any()):  # as in most months of a single patient
            return
        load = hidden["load"] + 0.15 * normals[:, 0]
        cd4 = bodies.cd4_count(hidden) * np.exp(0.12 * normals[:, 1])
        self._report(charts, load, cd4, hidden["other cells"] * np.exp(0.08 * normals[:, 2]))

    def _report(self, charts: np.ndarray, load: np.ndarray, cd4: np.ndarray, others: np.ndarray) -> None:
        """Chart results as a lab gives them, in place, where their flags are set. Elsewhere the last result stays."""
        results = {
            "VL": np.rint(10**load).clip(1.0, 1e7),
            "CD4": np.rint(cd4).clip(1.0, 5000.0),
            "Rel CD4": (100 * cd4 / (cd4 + others)).round(1),
        }
        for name, result in results.items():
            np.copyto(charts[:, self._at[name]], result, where=self._measured(charts, name))

    def _measured(self, charts: np.ndarray, name: str) -> np.ndarray:
        return charts[:, self._at[self.task.flag_of[name]]] == 1


def _draw(
    keys: np.ndarray, steps: np.ndarray, normals: int, uniforms: int, stream: int
) -> tuple[np.ndarray, np.ndarray]:
    """Standard normals, by Box and Muller's method, and uniforms. (patients, normals), (patients, uniforms)"""
    drawn = noise.uniform(keys, steps, 2 * normals + uniforms, stream)
    radius, angle, rest = drawn[:, :normals], drawn[:, normals : 2 * normals], drawn[:, 2 * normals :]
    return np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle), rest
