"""The files through which a bench's process and its parent talk."""

import json
import os
from pathlib import Path

JOURNAL = "NL_BENCH_JOURNAL"


class Journal:
    """Without a parent, it keeps nothing."""

    def __init__(self, folder: str | None = None) -> None:
        folder = folder or os.environ.get(JOURNAL)
        self._running, self._crashed = (
            Path(folder, name) if folder else None for name in ("running", "crashed")
        )

    def mark(self, run: str = "") -> None:
        """The run that is under way, if any."""
        if self._running:
            self._running.write_text(run, "utf-8")

    def crashed(self) -> dict[str, str]:
        return dict(json.loads(self._crashed.read_text())) if self._crashed and self._crashed.exists() else {}

    def blame(self, code: int) -> bool:
        """Whether a run was under way when the child ended."""
        if not (
            self._running
            and self._crashed
            and self._running.exists()
            and (run := self._running.read_text("utf-8"))
        ):
            return False
        how = (
            f"by the signal {-code}; 9 often means too little memory" if code < 0 else f"with the code {code}"
        )
        self._crashed.write_text(json.dumps(self.crashed() | {run: f"Its process ended {how}."}))
        self.mark()
        return True
