"""What the data sets that nl downloads have in common."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from nl_plugins.data.download import cache_folder, download
from nlcore import DataSource, option

FETCH_AGAIN = "Delete it to have it downloaded again, or replace it with the official file."


@attrs.define
class Published(DataSource):
    data_dir: Path | None = option(
        None, "A folder that holds the official files, or to download them to. By default ~/.cache/nl."
    )

    @property
    def folder(self) -> Path:
        return self.data_dir or cache_folder()

    def find(self, *names: str) -> Path | None:
        return next((path for name in names if (path := self.folder / name).is_file()), None)

    def fetch(self, name: str, urls: Sequence[str], md5: str) -> Path:
        remedy = "You can also give a folder that holds the official files as --data-dir."
        return download(urls, md5, self.folder / name, remedy)
