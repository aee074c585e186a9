"""CSV and its kin, plain or compressed. Every cell is read as text, since only the task knows what it means."""

import codecs
import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from healthgym_env import limits
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.formats.source import (
    TITLE_ROWS,
    Source,
    check_size,
    check_unpacking,
    choose_header,
    header_merit,
    open_file,
)
from healthgym_env.tables.reading.spelling import fold_name

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".xz", ".zip", *_CODECS)
_HEAD_BYTES = 2**20
_BLOCK_BYTES = 2**22  # Arrow reads no longer row
_BATCH_BYTES = 2**24  # from twice this, the allocator asks the system for fresh pages each time
_FAILURES = (pa.ArrowException, OSError, EOFError, UnicodeError, csv.Error, lzma.LZMAError, zlib.error)


class Text(Source):
    def __init__(self, path: Path, expected: Sequence[str]) -> None:
        self.label, self._path = str(path), path
        with open_file(self._path) as file, self._unpack(file) as stream:
            head = stream.read(_HEAD_BYTES)
            self._encoding = None if head.isascii() else _encoding(head)
            text = codecs.getincrementaldecoder(self._encoding or "utf-8")().decode(head)
        if text[:100].count("\0") > len(text[:100]) / 4:
            raise HealthGymError(f'{path}: is no text, or is UTF-16 without a byte-order mark. Save it as "CSV UTF-8".')
        lines = [line[0] for line in islice(re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text), TITLE_ROWS)]
        self._start = len(codecs.BOM_UTF8) * text.startswith("\ufeff")
        lines[0] = lines[0].removeprefix("\ufeff")
        if not any(line.strip() for line in lines):
            raise HealthGymError(f"{path}: is empty.")
        rows = [_split(lines, start, expected) for start in range(len(lines))]
        self.names, self.separator, end = rows[choose_header([row[0] for row in rows], expected)]
        self._start += len("".join(lines[:end]).encode())
        if self._start >= _HEAD_BYTES:
            raise HealthGymError(f"{path}: has a header past the limit of {limits.MAX_COLUMNS:,} columns or 1 MB.")

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        check_size(self.label, self._lines - TITLE_ROWS, len(places))
        return pa.concat_tables(self._tables(places)).columns

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.ChunkedArray]]:
        check_size(self.label, self._lines - TITLE_ROWS, len(places), in_batches=True)
        yield from (table.combine_chunks().columns for table in self._tables(places))

    @cached_property
    def _lines(self) -> int:
        """Counted first, to refuse an oversized file before it fills the memory, and to come upon its encoding."""
        lines, unpacked = 0, 0
        with open_file(self._path) as file, self._unpack(file) as stream:
            while block := stream.read(_BLOCK_BYTES):
                lines, unpacked = lines + (block.count(b"\n") or block.count(b"\r")), unpacked + len(block)
                check_size(self.label, lines - TITLE_ROWS, 1, in_batches=True)
                check_unpacking(self.label, unpacked, packed=file.tell())
                if self._encoding is None and not block.isascii():
                    self._encoding = _encoding(block)
        self.is_ascii = self._encoding is None
        if self._encoding == "windows-1252":
            notify(f"{self.label}: is not UTF-8, so it is read as Windows-1252 (Western European).")
        return lines

    def _tables(self, places: Sequence[int]) -> Iterator[pa.Table]:
        """Arrow's own streaming reader calls Python from threads that outlive it, which can abort the program."""
        names = [str(place) for place in range(len(self.names))]
        chosen = [names[place] for place in places]
        options = (
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, invalid_row_handler=_skip_if_empty
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(chosen, pa.string()),
                include_columns=chosen,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        with open_file(self._path) as file, self._unpack(file) as stream:
            stream = pa.transcoding_input_stream(stream, self._encoding or "utf-8", "utf-8")
            stream.read(self._start)
            for block in _whole_rows(stream):
                (copy := pa.BufferOutputStream()).write(block)
                yield pyarrow.csv.read_csv(copy.getvalue(), *options)

    @contextmanager
    def _unpack(self, file: pa.NativeFile) -> Iterator[pa.NativeFile]:
        """The file's bytes. Whatever goes wrong within the block is blamed on it."""
        ending = self._path.suffix.lower()
        try:
            with ExitStack() as stack:
                if ending == ".zip":
                    archive = stack.enter_context(zipfile.ZipFile(file))
                    file = archive.open(self._only_member(archive))
                elif ending == ".xz":
                    file = stack.enter_context(lzma.open(file))
                yield stack.enter_context(pa.input_stream(file, compression=_CODECS.get(ending)))
        except (*_FAILURES, zipfile.BadZipFile) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                cause = 'is not wholly in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8"'
            elif "Empty CSV" in str(error):
                cause = "has a header but no rows"
            else:
                cause = f"cannot be read as a table ({re.sub('Row #[0-9]+: ', '', str(error))})"  # it counts by block
            raise HealthGymError(f"{self.label}: {cause}.") from None

    def _only_member(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        files = [file for file in archive.infolist() if not file.is_dir() and not file.filename.startswith("__MACOSX")]
        if len(files) != 1 or files[0].flag_bits & 1:  # the flag for a password
            raise HealthGymError(f"{self.label}: an archive must hold one CSV file, without a password. Unpack it.")
        check_unpacking(self.label, files[0].file_size, self._path.stat().st_size)
        return files[0]


def _whole_rows(stream: pa.NativeFile) -> Iterator[memoryview]:
    """Blocks that end where a row does, and not at a line break within quotes."""
    block = stream.read(_BATCH_BYTES)
    while more := stream.read(_BATCH_BYTES):
        newline = b"\n" if b"\n" in block else b"\r"
        last = cut = block.rfind(newline) + 1
        quotes = block.count(b'"', 0, cut)
        while quotes % 2 and cut > max(last - _BLOCK_BYTES, 0):
            cut, later = block.rfind(newline, 0, cut - 1) + 1, cut
            quotes -= block.count(b'"', cut, later)
        cut = (last if quotes % 2 or not cut else cut) or len(block)  # a lone quote, as in 5'11", opens nothing
        yield memoryview(block)[:cut]
        block = block[cut:] + more
    yield memoryview(block)


def _encoding(block: bytes) -> str:
    """That of its byte-order mark, or else UTF-8 if the bytes allow it, or else Windows-1252."""
    from bs4 import UnicodeDammit

    # A block may be cut within a character at either end.
    whole = block if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else _uncut(block)
    return UnicodeDammit(whole, user_encodings=["utf-8", "windows-1252"]).original_encoding or "utf-8"


def _uncut(block: bytes) -> bytes:
    high = bytes(range(128, 256))
    return block.strip(high) if len(block) >= _HEAD_BYTES else block


def _split(lines: list[str], start: int, expected: Sequence[str]) -> tuple[list[str], str, int]:
    """A line's cells by the separator that suits it best, that separator, and the number of lines up to its end."""
    wanted, best = set(map(fold_name, expected)), ((-1, 0), (list[str](), ",", start + 1))
    for separator in ",;\t|":
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:
            continue
        if (merit := (header_merit(cells, wanted), len(cells))) > best[0]:
            best = merit, (cells, separator, start + reader.line_num)
    return best[1]


def _skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(' \t,;|"\x1a') else "skip"
