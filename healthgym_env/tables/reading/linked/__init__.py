"""Long and linked tables, gathered into one table with a row for each stay and step, as samples have."""

from healthgym_env.tables.reading.linked.binning import bin_records
from healthgym_env.tables.reading.linked.folders import Data, open_tables
from healthgym_env.tables.reading.linked.records import Records, read_records
from healthgym_env.tables.reading.linked.stays import Stays, find_stays

__all__ = ["Data", "Records", "Stays", "bin_records", "find_stays", "open_tables", "read_records"]
