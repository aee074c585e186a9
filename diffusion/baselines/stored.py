"""Settings and arrays, checked on their way in from a user or from a stranger's model file."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from healthgym_env.errors import HealthGymError
from healthgym_env.models import ModelFile

S = TypeVar("S", bound=msgspec.Struct)


def read_settings(
    kind: type[S], given: Mapping[str, Any], source: str, presets: Mapping[str, Mapping[str, Any]] | None = None
) -> S:
    """`given`, over the preset that it names, over the defaults."""
    settings = dict(given)
    if presets and "preset" in settings:
        name = str(settings.pop("preset"))
        if name not in presets:
            raise HealthGymError(f"{source}: there is no preset {name!r}. There are: {', '.join(presets)}.")
        settings = {**presets[name], **settings}
    try:
        return msgspec.convert(settings, kind, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join([*kind.__struct_fields__, *(["preset"] if presets else [])])
        raise HealthGymError(f"{source}: bad settings: {error}. The settings are: {names}.") from None


def read_array(file: ModelFile, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """A finite array of the given type and shape, in which None stands for any size."""
    array = file.arrays.get(name)
    if (
        array is None
        or array.dtype != dtype
        or array.ndim != len(shape)
        or any(size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True))
        or not np.isfinite(array).all()
    ):
        raise damaged(file, name)
    return array


def damaged(file: ModelFile, name: str) -> HealthGymError:
    return HealthGymError(f"{file.name}: is damaged: its array {name!r} is missing or does not fit the model.")
