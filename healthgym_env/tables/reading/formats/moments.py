"""A date in one column and its time of day in another, as one further column named "date + time"."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.tables.reading.formats.source import Source

PLUS = " + "


def with_moments(source: Source, pairs: Iterable[Sequence[str]]) -> Source:
    """For each pair of its columns that it does not have as one yet."""
    for pair in pairs:
        if source.find(PLUS.join(pair)) is None and None not in map(source.find, pair):
            source = _WithMoments(source, *pair)
    return source


class _WithMoments(Source):
    def __init__(self, source: Source, date: str, clock: str) -> None:
        self._source, self._parts = source, list(source.places([date, clock]).values())
        self.label, self.separator = source.label, source.separator
        self.value_labels, self.categories = source.value_labels, source.categories
        self.names = [*source.names, source.spelled(date) + PLUS + source.spelled(clock)]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        return self._chosen(places, self._source.read(self._stored(places)))

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.ChunkedArray]]:
        return (self._chosen(places, cells) for cells in self._source.batches(self._stored(places)))

    def _stored(self, places: Sequence[int]) -> list[int]:
        return sorted({*places, *self._parts} - {len(self._source.names)})

    def _chosen(self, places: Sequence[int], read: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
        self.is_ascii, cells = self._source.is_ascii, dict(zip(self._stored(places), read, strict=True))
        dates, clocks = (pc.utf8_trim_whitespace(cells[place].cast(pa.string())) for place in self._parts)
        # Spreadsheets and databases give a bare date a midnight, and a bare time some day.
        dates = pc.replace_substring_regex(dates, r"[ T]0?0:00[:.0]*$", "")
        clocks = pc.replace_substring_regex(clocks, r"^\d{4}-\d\d-\d\d[ T]", "")
        moments = pc.binary_join_element_wise(dates, clocks, " ")
        return [cells.get(place, moments) for place in places]
