"""A small mechanistic model of HIV care, which gives true policy values. It holds no real patient.

Its constants are assumptions, set so that its cohorts resemble published figures: see docs/hiv.md.
"""

import numpy as np

from healthgym_env.arguments import checked_count, checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.simulation.hiv_reference.simulator import ReferenceSimulator
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.recording import record

__all__ = ["ReferenceSimulator", "reference_cohort"]


def reference_cohort(patients: int = 8916, seed: int = 0) -> Cohort:
    """Sixty months of each patient, under the simulator's clinician."""
    simulator = ReferenceSimulator()
    started = simulator.start(patient_keys(checked_seed(seed), np.arange(checked_count("patients", patients))))
    return record(simulator, started, "simulated by the HIV reference simulator (no real patient)")
