"""What to do about a file that exists, and that no data source takes."""

from pathlib import Path

_REMEDIES = {
    (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar"): (
        "It is compressed or an archive. Unpack it, and name the file or the folder that it holds."
    ),
    (
        ".xls",
        ".xlsb",
        ".ods",
        ".numbers",
    ): "Open it in a spreadsheet program, and save it as .xlsx or as CSV.",
    (".pkl", ".pickle", ".pt", ".pth", ".joblib"): (
        "A pickle can run code when it is read. Load it in Python, and give its content to nlcore.audit or nlcore.run."
    ),
}
_OTHERWISE = (
    "Save it as CSV, JSON Lines, .xlsx, Parquet, .npz or .npy. If it is one already, give it that extension."
)


def unreadable_file(path: Path) -> str:
    remedy = next(
        (text for suffixes, text in _REMEDIES.items() if path.suffix.lower() in suffixes), _OTHERWISE
    )
    return f"nl does not read a file such as {path}. {remedy}"
