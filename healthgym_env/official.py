"""The official synthetic HIV files of Kuo et al., from FigShare."""

import os
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import URLError

import platformdirs
from tqdm.auto import tqdm

from healthgym_env.arguments import check_switches
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike, atomic_path
from healthgym_env.tables import read_cohort

URLS = {
    "hiv-v1": "https://ndownloader.figshare.com/files/35249488",
    "hiv-v2": "https://ndownloader.figshare.com/files/40584980",
}
MAX_BYTES = 2**30
_TIMEOUT_SECONDS = 60


def fetch(name: str, folder: PathLike | None = None, url: str | None = None, refresh: bool = False) -> Path:
    """The path of an official file, which is downloaded unless it is there already."""
    check_switches(refresh=refresh)
    if name not in URLS:
        raise HealthGymError(f"There is no official file named {name!r}. There are: {', '.join(URLS)}.")
    folder = folder or os.environ.get("HEALTHGYM_CACHE") or platformdirs.user_cache_path("healthgym", appauthor=False)
    path, url = Path(folder) / f"{name}.csv", url or URLS[name]
    if refresh or not path.is_file():
        with atomic_path(path) as partial:
            try:
                _download(url, partial)
                read_cohort(partial, "hiv")  # no checksum is published, and a sign-in page must not be kept as data
            except (URLError, HTTPException, ConnectionError, TimeoutError, ValueError) as error:
                cause = str(error).replace(str(partial), "what came").rstrip(".")
                raise HealthGymError(f"Could not fetch {url}: {cause}. You can save it yourself as {path}.") from None
    return path


def _download(url: str, path: Path) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": "healthgym"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        if response.status == HTTPStatus.ACCEPTED:
            raise HealthGymError("the server answered HTTP 202 without the file, as some do unless a browser asks")
        size = int(response.headers.get("Content-Length", 0))
        with tqdm(total=size or None, unit="B", unit_scale=True, disable=None) as bar:
            while block := response.read(2**20):
                bar.update(file.write(block))
                if max(size, file.tell()) > MAX_BYTES:
                    raise HealthGymError(f"it is larger than {MAX_BYTES >> 20:,} MB")
        if file.tell() < size:
            raise HealthGymError(f"the connection closed after {file.tell():,} of {size:,} bytes")
        if not file.tell():
            raise HealthGymError("the server's answer was empty")
