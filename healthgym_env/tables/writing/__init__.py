"""From cohorts, and from a table's own rows, to files."""

from healthgym_env.tables.writing.cohorts import to_frame, write_cohorts

__all__ = ["to_frame", "write_cohorts"]
