"""A table's columns as a model's inputs: features, texts for an encoder, or texts that carry features."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from nl_plugins.data.columns import Blocks, Readings, of_kind
from nl_plugins.data.dates import date_bounds
from nl_plugins.data.free_text import joined_texts
from nl_plugins.data.label_leaks import Leaks
from nl_plugins.inputs.text import texts_with_columns
from nlcore import Table


@attrs.frozen(eq=False)
class TableInputs:
    texts: Sequence[str]
    """The columns that an encoder reads."""
    readings: Readings = attrs.Factory(dict)
    """Of the columns that become features. Those of `texts` may be among them, as the topics of their words."""
    blocks: Blocks = attrs.Factory(lambda: Blocks({}, {}))

    @property
    def feature_readings(self) -> Readings:
        return {name: reading for name, reading in self.readings.items() if name not in self.texts}

    def remembered(self) -> dict[str, Any]:
        """For `Data.reading`."""
        parts = {"texts": [*self.texts], "columns": self.feature_readings}
        return {key: value for key, value in parts.items() if value}

    def of(self, table: Table) -> NDArray[Any]:
        """Of every row."""
        if not self.texts:
            return self.blocks.joined(self.readings)
        texts, readings = joined_texts(table, self.texts), self.feature_readings
        return texts_with_columns(texts, self.blocks.joined(readings)) if readings else texts

    def with_bounded_dates(self, rows: NDArray[np.int64]) -> "TableInputs":
        """To the time that these rows span."""
        dates = of_kind(self.readings, "date")
        return self._bounded({name: date_bounds(self.blocks.of_column[name][rows]) for name in dates})

    def without(self, leaks: Leaks) -> "TableInputs":
        kept = {name: reading for name, reading in self.readings.items() if name not in leaks.left_out}
        return attrs.evolve(self, readings=kept)._bounded(leaks.bounds)

    def _bounded(self, bounds: Mapping[str, object]) -> "TableInputs":
        changed = {name: {**self.readings[name], "bounds": each} for name, each in bounds.items()}
        return attrs.evolve(self, readings={**self.readings, **changed})
