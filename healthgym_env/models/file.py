"""The model file: a zip of a manifest, the task, named arrays and ONNX graphs. Nothing in it is code."""

from __future__ import annotations

import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike, atomic_path
from healthgym_env.limits import MAX_MODEL_BYTES
from healthgym_env.tasks import Task, format_task, parse_task

FORMAT = 2
_MAX_TEXT_BYTES = 8 * 2**20
_MAX_MEMBERS = 64
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError, msgspec.DecodeError)


class _Version(msgspec.Struct):
    format: int


class _Manifest(_Version):
    kind: str
    settings: dict[str, Any]
    card: dict[str, Any]


@dataclass(eq=False)
class ModelFile:
    task: Task
    kind: str  # the generator's name
    settings: dict[str, Any]  # plain values that the generator needs in order to run
    arrays: dict[str, np.ndarray]  # weights and tables
    graphs: dict[str, bytes] = field(default_factory=dict)
    card: dict[str, Any] = field(default_factory=dict)  # for people: data, licence, seed, scores
    name: str = "an unsaved model"

    def write(self, path: PathLike) -> None:
        manifest = _Manifest(FORMAT, self.kind, self.settings, self.card)
        members = {
            "manifest.json": msgspec.json.format(msgspec.json.encode(manifest)),
            "task.toml": format_task(self.task).encode(),
            "arrays.safetensors": safetensors.numpy.save({k: v.copy(order="C") for k, v in self.arrays.items()}),
            **{f"{name}.onnx": graph for name, graph in self.graphs.items()},
        }
        with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, content in members.items():
                # A bare ZipInfo has a fixed date, so one model is always the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    @staticmethod
    def read(path: PathLike) -> ModelFile:
        try:
            members = _read_members(path)
            version = msgspec.json.decode(members["manifest.json"], type=_Version).format
            if not 1 <= version <= FORMAT:
                raise HealthGymError(f"{path}: has model format {version}; this Health Gym reads 1 to {FORMAT}.")
            manifest = msgspec.json.decode(members["manifest.json"], type=_Manifest)
            task = parse_task(members["task.toml"], source=f"{path} (its task)")
            arrays = safetensors.numpy.load(members["arrays.safetensors"])
            graphs = {name.removesuffix(".onnx"): graph for name, graph in members.items() if name.endswith(".onnx")}
            if version == 1 and manifest.kind == "stepwise":  # one graph drew the first row and the later ones
                graphs["first"], arrays["noise.first.kinds"] = graphs["step"], arrays["noise.step.kinds"]
        except HealthGymError:
            raise
        except FileNotFoundError:
            raise HealthGymError(f"{path}: there is no such model file.") from None
        except (*_DAMAGE, safetensors.SafetensorError) as error:
            raise HealthGymError(f"{path}: is damaged, or is not a Health Gym model ({error}).") from None
        return ModelFile(task, manifest.kind, manifest.settings, arrays, graphs, manifest.card, str(path))


def _read_members(path: PathLike) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        texts = [member for member in members if member.filename.endswith((".json", ".toml"))]
        if (
            len(members) > _MAX_MEMBERS
            or sum(member.file_size for member in members) > MAX_MODEL_BYTES
            or any(member.file_size > _MAX_TEXT_BYTES for member in texts)
        ):
            raise HealthGymError(f"{path}: is larger than a model may be ({MAX_MODEL_BYTES >> 20} MB unpacked).")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise zipfile.BadZipFile("unexpected compression")
        # Reading by the stated size keeps a member that lies about it from filling the memory.
        return {member.filename: archive.open(member).read(member.file_size) for member in members}
