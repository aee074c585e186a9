"""How well the HIV reference simulator fits the figures that it was calibrated to. Prints a Markdown table."""

import argparse
from collections.abc import Iterator

import numpy as np

from healthgym_env.simulation import noise
from healthgym_env.simulation.hiv_reference import ReferenceSimulator, body, reference_cohort

Row = tuple[str, list[float], np.ndarray, int]  # what, the published figures, ours, decimals

# Per cent of rows in the real EuResist cohort, in code order, read from the Health Gym authors' chart (+-5 points).
SHARES = {
    "Gender": [78, 22],
    "Ethnic": [4, 14, 33, 49],
    "Base Drug Combo": [48, 27, 8, 11, 4, 2],
    "Comp. INI": [21, 5, 10, 65],
    "Comp. NNRTI": [3, 21, 19, 57],
    "Extra PI": [6, 7, 2, 3, 5, 77],
    "Extra pk-En": [90, 10],
    "VL (M)": [76, 24],
    "CD4 (M)": [79, 21],
    "Drug (M)": [12, 88],
}
# Of the official synthetic file, version 2.
QUARTILES = {"VL": [10.5, 38.8, 778], "CD4": [273, 466, 859], "Rel CD4": [17.5, 27.7, 44.2]}
FIRST_QUARTILES = {"VL": [128, 9163, 42783], "CD4": [298, 571, 1090]}


def cohort_rows(patients: int) -> Iterator[Row]:
    cohort = reference_cohort(patients)
    for name, shares in SHARES.items():
        found = 100 * (cohort.column(name)[:, None] == cohort.task.variable(name).levels).mean(axis=0)
        yield f"{name}, % by code (EuResist)", shares, found, 0
    for when, rows, published in (("", slice(None), QUARTILES), (" at month 0", cohort.starts, FIRST_QUARTILES)):
        for name, quartiles in published.items():
            found = np.percentile(cohort.column(name)[rows], [25, 50, 75])
            yield f"{name}{when}, quartiles (official v2)", quartiles, found, int(name == "Rel CD4")
    actions = cohort.actions.reshape(patients, -1)
    changed = 100 * (actions != actions[:, :1]).any(axis=1).mean(keepdims=True)
    yield "Patients who change regimen, % (official v2)", [63.8], changed, 1


def course_rows(patients: int) -> Iterator[Row]:
    """Medians of the true values, for patients who begin where each study's median patient did."""
    simulator, keys = ReferenceSimulator(), noise.patient_keys(0, np.arange(patients))

    def course(first: dict[str, float], treated: int, untreated: int) -> tuple[np.ndarray, np.ndarray]:
        charts = simulator.start(keys).charts
        charts[:, [simulator.task.index[name] for name in first]] = list(first.values())
        now, rng = simulator.start(keys, charts), np.random.default_rng(0)
        medians = []
        for month in range(treated + untreated):
            if month == treated:
                now.hidden["diligence"][:] = 0
            now = simulator.advance(now, noise.choose(now.clinician_probs, rng.random(patients)))
            medians.append([np.median(now.hidden["load"]), np.median(body.cd4_count(now.hidden))])
        loads, counts = np.transpose(medians)
        return loads, counts

    loads, counts = course({"VL": 10**4.94, "CD4": 181}, treated=3, untreated=0)
    yield "log10 VL after 1, 2, 3 months of therapy, from 4.94 (ACTG 315)", [2.99, 2.68, 2.22], loads, 2
    yield "CD4 after 1, 2, 3 months of therapy, from 181 (ACTG 315)", [271, 318, 287], counts, 0
    loads, _ = course({}, treated=12, untreated=6)
    yield "log10 VL 1 and 6 months after stopping therapy (Saitoh et al.)", [4.37, 4.62], loads[[12, 17]], 2
    _, counts = course({"VL": 10**body.SET_POINT, "CD4": 609}, treated=0, untreated=24)
    yield "CD4 after two untreated years, from 609 (MACS)", [490], counts[[23]], 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=8916)
    patients = parser.parse_args().patients
    print("| Figure (source) | Published | Simulator |\n|---|---|---|")
    for what, published, found, decimals in (*cohort_rows(patients), *course_rows(patients)):
        theirs, ours = " / ".join(f"{x:,g}" for x in published), " / ".join(f"{x:,.{decimals}f}" for x in found)
        print(f"| {what} | {theirs} | {ours} |")


if __name__ == "__main__":
    main()
