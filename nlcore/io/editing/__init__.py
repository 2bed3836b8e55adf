"""A table's file with one column's cells changed and some rows dropped. All else stays as it was."""

from nlcore.io.editing.csv_file import edited_csv
from nlcore.io.editing.json_file import edited_json
from nlcore.io.editing.workbook import edited_sheet

__all__ = ["edited_csv", "edited_json", "edited_sheet"]
