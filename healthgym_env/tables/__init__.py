"""Users' tables: reading them as cohorts, drafting tasks for them, and writing cohorts back."""

from healthgym_env.tables.drafting import draft_task
from healthgym_env.tables.reading import read_cohort

__all__ = ["draft_task", "read_cohort"]
