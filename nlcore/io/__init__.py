"""Tables and TOML files, read and written."""

from nlcore.io.checksums import checksums_of, with_checksums
from nlcore.io.columns import columns_of
from nlcore.io.formats import FORMAT_VERSION, flat, read_toml, require_known_format
from nlcore.io.formulas import csv_text
from nlcore.io.known_classes import positions_among, with_classes
from nlcore.io.relabel import (
    CHECKSUM,
    ID_COLUMN,
    LEFT_OUT,
    Names,
    decided,
    id_column_of,
    relabelled,
    rows_by_id,
)
from nlcore.io.table import Table
from nlcore.io.unlabelled import with_unlabelled
