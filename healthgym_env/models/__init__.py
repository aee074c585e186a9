"""Trained generators: opening them, and sampling the shipped ones."""

from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.models.file import ModelFile
from healthgym_env.models.model import Model, Subgroup
from healthgym_env.tasks import BUILT_IN

__all__ = ["Model", "ModelFile", "ModelLike", "Subgroup", "generator", "load_cohort", "load_model"]

ModelLike = Model | PathLike


def load_model(model: ModelLike) -> Model:
    """A shipped model by its task's name, or the model in a file."""
    if isinstance(model, Model):
        return model
    file = ModelFile.read(Path(__file__).with_name(f"{model}.hgym") if model in BUILT_IN else model)
    if file.kind == "stepwise":
        from healthgym_env.models.stepwise import StepwiseModel

        return StepwiseModel(file)
    return generator(file.kind).restore(file)


def load_cohort(model: ModelLike, patients: int = 1000, seed: int = 0, static: Subgroup | None = None) -> Cohort:
    """Synthetic patients from a shipped model, or any other."""
    return load_model(model).sample(patients, seed, static)


def generator(name: str) -> ModuleType:
    """The installed module with `fit(cohort, budget, seed, **settings)` and `restore(file)` for a generator."""
    installed = entry_points(group="healthgym.generators")
    if name not in installed.names:
        raise HealthGymError(f"There is no generator named {name!r}. There are: {', '.join(sorted(installed.names))}.")
    return installed[name].load()
