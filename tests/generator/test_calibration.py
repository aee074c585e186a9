import numpy as np
import torch
from scipy.stats import ks_2samp

from diffusion.stepwise.config import Config
from diffusion.stepwise.export import export, torch_simulator
from diffusion.stepwise.training.calibration import Frequencies
from healthgym_env.models.stepwise import StepwiseModel
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.recording import record


def test_calibration_undoes_a_planted_drift(untrained, cohort):
    network, schema, real = untrained(cohort)
    frequencies = Frequencies(network.requires_grad_(False), schema, real)
    frequencies.prime()
    observed = network.blocks["observed"]
    observed.choices.intercept[1] += 1  # the lab is measured too often
    observed.numbers.stages[0].intercept[0] += 0.4  # the pressure is too high
    network.ending.intercept += 1

    def gaps():
        simulator = torch_simulator(network, schema)
        sample = record(simulator, simulator.start(patient_keys(1, np.arange(4000))), "test")
        measured = abs(sample.measured("lab").mean() - cohort.measured("lab").mean())
        pressure = ks_2samp(sample.column("pressure"), cohort.column("pressure")).statistic
        return np.array([measured, pressure, ks_2samp(sample.lengths, cohort.lengths).statistic])

    assert gaps().min() > 0.1
    assert frequencies.calibrate(rounds=8, patients=3000, seed=0, has_time=lambda: True) == 8
    assert gaps().max() < 0.04


def test_calibration_plays_the_patients_that_the_saved_model_does(untrained, cohort):
    network, schema, real = untrained(cohort)
    Frequencies(network.requires_grad_(False), schema, real).prime()
    for weight in network.parameters():
        weight += 0.05 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    network.returns.reach += 1
    simulator = torch_simulator(network, schema).with_raw_doses()
    played = record(simulator, simulator.start(patient_keys(0, np.arange(100))), "test")
    saved = StepwiseModel(export(network, schema, Config(), card={})).sample(100, seed=0)
    # Two libraries round differently, which can move a rare number to its neighbour.
    assert np.mean([np.array_equal(played.take([i]).values, saved.take([i]).values) for i in range(100)]) > 0.9
