"""From files to cohorts."""

from healthgym_env.tables.reading.cohorts import read_cohort

__all__ = ["read_cohort"]
