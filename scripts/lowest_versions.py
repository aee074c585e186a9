"""Print each dependency pinned to the lowest version that pyproject.toml allows, as a requirements file."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

# Installing either of these can bring a CUDA build of torch, of several gigabytes.
NEED_TORCH = {"torch", "d3rlpy"}

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["minari"]]):
    if requirement.name not in NEED_TORCH:
        (lowest,) = (clause.version for clause in requirement.specifier if clause.operator == ">=")
        requirement.specifier &= f"=={lowest}"
        print(requirement)
