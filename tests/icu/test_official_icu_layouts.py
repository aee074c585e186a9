"""Made-up files in the layouts of the official ones, which need credentials."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from healthgym_env import Notice, load_task, read_cohort
from healthgym_env.offline import transitions

HYPOTENSION = """MAP diastolic_bp systolic_bp urine ALT AST PO2 lactic_acid serum_creatinine fluid_boluses vasopressors
FiO2 GCS_total urine_m ALT_AST_m FiO2_m GCS_total_m PO2_m lactic_acid_m serum_creatinine_m"""
SEPSIS = """Age HR SysBP MeanBP DiaBP RR Temp K Na Cl Ca IonisedCa CO2 Albumin Hb pH BE HCO3 FiO2 Glucose BUN Creatinine
Mg SGOT SGPT TotalBili WbcCount PlateletsCount PaO2 PaCO2 Lactate InputTotal Input4H MaxVaso OutputTotal Output4H Gender
ReAd Mech GCS SpO2 PTT PT INR"""
CLASSED = ["Temp", "SpO2", "PTT", "PT", "INR"]

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")


def table(task, names, **columns):
    defaults = {name: load_task(task).variable(name).initial for name in names.split()}
    return pd.DataFrame(defaults | columns | {"PatientID": 0, "Timepoints": range(4)})


def test_the_tasks_have_the_paper_s_variables_and_actions():
    for name, names, shape, horizon in (("hypotension", HYPOTENSION, (4, 4), 48), ("sepsis", SEPSIS, (5, 5), 20)):
        task = load_task(name)
        assert [variable.name for variable in task.declared if variable.role != "outcome"] == names.split()
        assert (task.action_shape, task.horizon) == (shape, horizon)


def test_hypotension_doses_stored_as_lower_edges_fall_in_their_own_bins(tmp_path):
    doses = {"fluid_boluses": [0, 250, 500, 1000], "vasopressors": np.float32([0, 1e-06, 8.4, 20.28]).astype(float)}
    table("hypotension", HYPOTENSION, FiO2=[0, 0.2, 0.3, 1], **doses).to_csv(tmp_path / "official.csv")
    assert read_cohort(tmp_path / "official.csv", "hypotension").actions.tolist() == [0, 5, 10, 15]


@pytest.mark.parametrize("classes", [[0.0, 3.0, 5.0, 9.0], [1, 4, 6, 10]])
def test_sepsis_classes_are_levels_and_no_outcome_is_paid(tmp_path, classes):
    table("sepsis", SEPSIS, **dict.fromkeys(CLASSED, classes)).to_csv(path := tmp_path / "official.csv")
    with pytest.warns(Notice, match="class numbers"):
        cohort = read_cohort(path, "sepsis")
    for name in CLASSED:
        assert (cohort.task.variable(name).type, cohort.task.variable(name).unit) == ("categorical", "")
        assert cohort.to_frame()[name].tolist() == classes
    assert "Died" not in cohort.task.index
    assert {effect.target for effect in cohort.task.effects} == {"MeanBP"}
    assert transitions(cohort).rewards.tolist() == [0, 0, 0]

    env = gym.make("HealthGym-Sepsis-Replay-v0", data=str(path))
    env.reset(seed=0)
    assert [env.step(0)[1:3] for _ in range(3)] == [(0, False), (0, False), (0, True)]


def test_a_physical_inr_of_whole_numbers_stays_physical():
    cohort = read_cohort(table("sepsis", SEPSIS, INR=[1, 1, 2, 3], Died=1), "sepsis")
    assert cohort.task == load_task("sepsis")
    assert transitions(cohort).rewards.tolist() == [0, 0, -15]
