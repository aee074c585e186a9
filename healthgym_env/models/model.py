"""What every trained generator offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from healthgym_env.arguments import checked_count, checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.models.file import ModelFile
from healthgym_env.simulation.patients import Simulator
from healthgym_env.tasks import Task

# For each static variable: a code, a label, a number, or a (low, high) span.
Subgroup = Mapping[str, float | str | tuple[float, float]]


class Model(ABC):
    def __init__(self, file: ModelFile) -> None:
        self.file = file

    def __repr__(self) -> str:
        return f"<Model {self.file.kind!r} of task {self.task.name!r}: {self.file.name}>"

    @property
    def task(self) -> Task:
        return self.file.task

    @property
    def card(self) -> dict[str, Any]:
        return self.file.card

    @property
    def source(self) -> str:
        return f"synthetic, from a {self.file.kind} model of {self.card.get('trained_on', 'unstated data')}"

    def save(self, path: PathLike) -> None:
        self.file.write(path)

    def sample(self, patients: int, seed: int = 0, static: Subgroup | None = None) -> Cohort:
        """Synthetic patients that mimic the source; with `static`, only those of one subgroup."""
        return Cohort.concat(list(self.batches(patients, seed, static)))

    def batches(self, patients: int, seed: int = 0, static: Subgroup | None = None) -> Iterator[Cohort]:
        """The patients of `sample` in parts of bounded size."""
        return self._batches(checked_count("patients", patients), checked_seed(seed), static)

    @abstractmethod
    def _batches(self, patients: int, seed: int, static: Subgroup | None) -> Iterator[Cohort]:
        """Ids count up from 0 across the parts."""

    def simulator(self, effects: bool = True) -> Simulator:
        """Patients who respond to an agent's actions; `effects` applies the task's declared ones."""
        raise HealthGymError(
            f"{self.file.name}: a {self.file.kind} model draws stays without asking an agent, so it cannot respond to "
            "actions. Use it in a replay environment, or train the default generator."
        )
