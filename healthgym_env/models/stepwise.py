"""The default generator, as it is run: one model is the data generator, the environment and the clinician."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from healthgym_env.arguments import check_switches
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.models.file import ModelFile
from healthgym_env.models.model import Model, Subgroup
from healthgym_env.models.network_noise import NetworkNoise
from healthgym_env.models.runtime import Graph
from healthgym_env.models.stepwise_simulator import Runnable, StepwiseSimulator
from healthgym_env.models.vocabulary import Vocabulary
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.patients import Simulator
from healthgym_env.simulation.recording import record
from healthgym_env.tasks import Task

_NOISE_STREAMS = {"static": 0, "first": 1, "step": 1, "dose": 2, "outcome": 3}  # of the graphs that draw
_BATCH = 512
_BATCH_CELLS = 2**24
_MAX_THREADS = 8


class StepwiseModel(Model):
    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        try:
            graphs = {name: Graph(content, file.name) for name, content in file.graphs.items()}
            self.learned = assemble(file.task, file.arrays, graphs)
            self._rehearse()
        except HealthGymError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise HealthGymError(f"{file.name}: is damaged; its parts do not fit each other ({error!r}).") from None

    def simulator(self, effects: bool = True) -> Simulator:
        check_switches(effects=effects)
        learned = self.learned.to_horizon()
        if effects and self.task.effects:
            from healthgym_env.simulation.effects import DeclaredEffects

            return DeclaredEffects(learned, learned.without_early_ends())
        return learned

    def _batches(self, patients: int, seed: int, static: Subgroup | None) -> Iterator[Cohort]:
        from healthgym_env.simulation.starting import start_subgroup

        simulator = self.learned.with_raw_doses()
        size = int(np.clip(_BATCH_CELLS // (len(simulator.end_log_odds) * len(self.task.columns)), 16, _BATCH))

        def batch(first: int) -> Cohort:
            keys = patient_keys(seed, np.arange(first, min(first + size, patients)))
            started = start_subgroup(simulator, keys, static) if static is not None else simulator.start(keys)
            return record(simulator, started, self.source, first_id=first)

        # ONNX Runtime releases the interpreter's lock. Only a few batches wait at a time, which bounds the memory.
        threads = min(os.cpu_count() or 1, _MAX_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            waiting: deque[Future[Cohort]] = deque()
            for first in range(0, patients, size):
                waiting.append(pool.submit(batch, first))
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _rehearse(self) -> None:
        """Run every graph once, so that a damaged file fails here and not in the middle of someone's job."""
        ending = self.learned.with_raw_doses()
        patients = ending.start(patient_keys(0, np.arange(2)))
        patients = ending.advance(patients, np.zeros(2, dtype=np.int64))
        if "outcome" in ending.graphs:
            ending.draw_outcomes(patients, np.arange(2))
        fits = patients.clinician_probs.shape == (2, self.task.action_count) and patients.last.shape == (2,)
        if not (fits and patients.last.dtype == bool and len(ending.end_log_odds) <= self.task.longest_stay):
            raise ValueError("unexpected shapes")


def assemble(task: Task, arrays: dict[str, np.ndarray], graphs: Mapping[str, Runnable]) -> StepwiseSimulator:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("an array is not finite")
    noises = {
        name: NetworkNoise(arrays[f"noise.{name}.kinds"], stream)
        for name, stream in _NOISE_STREAMS.items()
        if name in graphs or f"noise.{name}.kinds" in arrays
    }
    if missing := noises.keys() - graphs.keys():
        raise KeyError(*missing)
    parts = (arrays[f"vocabulary.{part}"] for part in ("sizes", "places", "firsts", "values"))
    vocabulary = Vocabulary(task, arrays["blank_chart"], *parts)
    names = ("blank_memory", "end_log_odds", "outcome_options", "dose_options")
    tables: dict[str, Any] = {name: arrays[name] for name in names}
    return StepwiseSimulator(task, vocabulary, graphs, noises, **tables)
