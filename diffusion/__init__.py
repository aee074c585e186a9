"""Train generators of synthetic patients."""

from typing import Any

from diffusion.budget import Budget
from healthgym_env.arguments import check_switches, checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import MIN_PEOPLE
from healthgym_env.errors import HealthGymError
from healthgym_env.models import Model
from healthgym_env.models import generator as find_generator
from healthgym_env.models import load_model as load

__all__ = ["fit", "load"]


def fit(
    cohort: Cohort,
    seed: int = 0,
    *,
    generator: str = "stepwise",
    minutes: float | None = None,
    updates: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Train on a cohort for at most `minutes`, or repeatably for `updates`. `settings` go to the generator."""
    check_switches(progress=progress)
    budget, seed = Budget(minutes, updates, progress), checked_seed(seed)
    people = int(cohort.people.max()) + 1
    if people < 2 * MIN_PEOPLE:
        raise HealthGymError(
            f"{cohort.source}: {people} people are too few to hide one; training needs {2 * MIN_PEOPLE}."
        )
    cohort = cohort.cut(cohort.task.longest_stay)  # later rows are a few people's alone
    model = find_generator(generator).fit(cohort, budget, seed, **settings)
    # A file's name can identify people, so the card holds counts and not `cohort.source`.
    facts = {
        "trained_on": f"{len(cohort):,} stays",
        "people": people,
        "rows": len(cohort.values),
        "licence": "unstated",
    }
    model.file.card = facts | {"seed": seed, "minutes": minutes, "updates": budget.reached} | model.card
    return model
