"""A log in few bytes. Unpacking takes only integer sums, look-ups and exact IEEE steps, so every machine agrees."""

import lzma

import numpy as np
import safetensors.numpy

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.filling import fill_gaps
from healthgym_env.tasks import Task

_TOP = 255
# The bytes are numbers and not text, so their alignment tells the coder nothing.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 2**22, "lc": 4, "pb": 0}]


def storable(probs: np.ndarray) -> np.ndarray:
    """The nearest probabilities that fit one byte each; none that was above 0 becomes 0. (rows, actions)

    A log is made by acting on these, so the probabilities that it stores are exactly those that it was drawn with.
    """
    return _from_bytes(_to_bytes(probs))


def pack(log: Cohort) -> bytes:
    """Keeps every value exactly, and the action probabilities if they are `storable`."""
    assert log.action_probs is not None
    arrays = {"lengths": log.lengths.astype(np.int32), "probs": _to_bytes(log.action_probs)}
    for name in _stored(log.task):
        levels, places = np.unique(log.column(name), return_inverse=True)
        moves = np.diff(places, prepend=0)[_order(log.task, log.values, name)]
        zigzag = np.where(moves < 0, -2 * moves - 1, 2 * moves).astype("<u4")
        width = (int(zigzag.max()).bit_length() + 7) // 8
        arrays |= {f"{name}/levels": levels, f"{name}/moves": zigzag.view(np.uint8).reshape(-1, 4)[:, :width].T}
    content = safetensors.numpy.save({name: array.copy(order="C") for name, array in arrays.items()})
    return lzma.compress(content, filters=_FILTERS)


def unpack(content: bytes, task: Task, source: str) -> Cohort:
    arrays = safetensors.numpy.load(lzma.decompress(content))
    names, lengths = _stored(task), arrays["lengths"].astype(np.int64)
    if {f"{name}/levels" for name in names} != {key for key in arrays if key.endswith("/levels")}:
        raise HealthGymError(f"{source}: was stored with other columns than task {task.name!r} has.")
    values = np.full((lengths.sum(), len(task.columns)), np.nan)
    for name in names:
        zigzag = np.zeros(len(values), dtype=np.int64)
        for place, plane in enumerate(arrays[f"{name}/moves"]):
            zigzag |= plane.astype(np.int64) << 8 * place
        moves = np.empty_like(zigzag)
        moves[_order(task, values, name)] = (zigzag >> 1) ^ -(zigzag & 1)
        values[:, task.index[name]] = arrays[f"{name}/levels"][moves.cumsum()]
    probs = _from_bytes(arrays["probs"]).astype(np.float32)
    return Cohort(task, fill_gaps(task, values, lengths), lengths, np.arange(len(lengths)), source, action_probs=probs)


def _stored(task: Task) -> list[str]:
    """Flags first, since they order the others. Running totals are computed again."""
    names = [variable.name for variable in task.columns if variable.total_of is None]
    return sorted(names, key=lambda name: name in task.flag_of)


def _order(task: Task, values: np.ndarray, name: str) -> np.ndarray | slice:
    """Unmeasured rows first: their value does not move, so together they cost next to nothing."""
    if name not in task.flag_of:
        return slice(None)
    return np.argsort(values[:, task.index[task.flag_of[name]]] == 1, kind="stable")


def _to_bytes(probs: np.ndarray) -> np.ndarray:
    """Even steps in the square root lose the least information for their number."""
    codes = np.rint(_TOP * np.sqrt(probs / probs.max(axis=1, keepdims=True)))
    return np.maximum(codes, probs > 0).astype(np.uint8)


def _from_bytes(codes: np.ndarray) -> np.ndarray:
    weights = codes.astype(np.int32) ** 2
    return weights / weights.sum(axis=1, keepdims=True)
