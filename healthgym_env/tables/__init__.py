"""Users' tables: reading them as cohorts, drafting tasks for them, and writing cohorts back."""

from healthgym_env.tables.reading import read_cohort

__all__ = ["read_cohort"]
