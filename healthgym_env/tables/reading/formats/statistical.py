"""SPSS, Stata and SAS files. Declared missing codes become blanks, and value labels go beside their codes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from healthgym_env import limits
from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.formats.columnar import from_series
from healthgym_env.tables.reading.formats.source import WholeSource, check_size, whole_if_possible
from healthgym_env.tables.reading.spelling import spell_number

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


class Statistical(WholeSource):
    def __init__(self, path: Path) -> None:
        self.label, self._path, self._reader = str(path), path, READERS[path.suffix.lower()]
        _, self._meta = _read(self._reader, path, metadataonly=True)
        self.names = self._meta.column_names
        sets = self._meta.value_labels
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))  # SAS keeps its labels apart
        if self._reader in ("read_sas7bdat", "read_xport") and (catalog := next(filter(Path.is_file, catalogs), None)):
            sets = _read("read_sas7bcat", catalog)[1].value_labels
        labels = (sets.get(self._meta.variable_to_label.get(name), {}) for name in self.names)
        self.value_labels = {
            place: {code if isinstance(code, str) else spell_number(code): label for code, label in own.items()}
            for place, own in enumerate(labels)
            if own
        }

    def _read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        check_size(self.label, self._meta.number_rows or 0, len(places))
        names, most = [self.names[place] for place in places], min(limits.MAX_ROWS, limits.MAX_CELLS // len(places))
        limit = 0 if self._meta.number_rows else most + 1  # some files do not state their length
        frame, _ = _read(self._reader, self._path, usecols=names, dates_as_pandas_datetime=True, row_limit=limit)
        check_size(self.label, len(frame), len(places))
        singles = {name: "float32" for name in names if self._meta.readstat_variable_types[name] == "float"}
        frame = frame.astype({name: kind for name, kind in singles.items() if frame[name].dtype == float})
        return [whole_if_possible(from_series(frame[name])) for name in names]


def _read(reader: str, path: Path, **options: Any) -> tuple[Any, Any]:
    import pyreadstat

    try:
        return getattr(pyreadstat, reader)(path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise HealthGymError(f"{path}: is damaged or not a {path.suffix} file ({error}).") from None
