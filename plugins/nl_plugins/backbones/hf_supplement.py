"""What goes beside a frozen sentence encoder's features: the texts' own n-grams, and a table's other columns.

The n-grams are of the encoder's subword tokens, so an exported model needs no input beyond those. They bring the
names, keywords and spellings that an encoder blurs or has never seen.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from nl_plugins.backbones.hf_text import TextEncoder
from nl_plugins.inputs.text import columns_of
from nlcore import Samples, Supplement

_BUCKETS, _MULTIPLIER = 2**20, 300_007  # of the hash; the prime exceeds any usual vocabulary
_MOST_GRAMS, _MOST_TEXTS = 20_000, 20_000  # they bound the stored model's size, and the time of its fit
_TEXTS_FOR_A_TOPIC = 10  # with more topics, training texts would look unlike new ones
_BATCH = 128
_SQUASH = 4  # standard deviations, beyond which a column grows like its logarithm


def _buckets(ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """(B, 2 L) each: the hashes of single tokens and of adjacent pairs, and which of them are no padding."""
    before = pad(ids, (1, 0))[:, :-1]
    hashes = torch.cat([ids, (before + 1) * _MULTIPLIER + ids], 1)
    return hashes % _BUCKETS, torch.cat([mask, mask], 1)


class TextSupplement(Supplement):
    """Latent semantic analysis of TF-IDF weights, and the columns, standardised and squashed."""

    gram_of: Tensor
    """By hash: a row of `idf` and `topics`. Row 0 is for a rare n-gram, and is all zeros."""
    idf: Tensor
    topics: Tensor
    centre: Tensor
    spread: Tensor

    @property
    def width(self) -> int:
        return self.topics.shape[1] + self.table_columns

    @property
    def table_columns(self) -> int:
        return len(self.centre)

    @property
    def training_values(self) -> str | None:
        count = len(self.idf) - 1
        return (
            f"hashes of {count:,} tokens and pairs of tokens that are in two or more texts" if count else None
        )

    def joined(self, backbone: nn.Module, inputs: Tensor, features: Tensor) -> Tensor:
        assert isinstance(backbone, TextEncoder)
        parts = [self.ngrams(*backbone.padded(stored)) for stored in inputs.split(_BATCH)]
        return self.beside(features, torch.cat(parts), columns_of(inputs))

    def ngrams(self, ids: Tensor, mask: Tensor) -> Tensor:
        buckets, present = _buckets(ids, mask)
        grams = self.gram_of[buckets].long()
        weights = normalize(self.idf[grams] * present)
        return (weights.unsqueeze(1) @ self.topics[grams].to(weights.dtype)).squeeze(1)

    def beside(self, features: Tensor, ngrams: Tensor, columns: Tensor | None) -> Tensor:
        """The encoder's features have a length of 1, and the n-grams' at most that. A column counts as one feature."""
        parts = [normalize(features), ngrams]
        if columns is not None:
            squashed = _SQUASH * ((columns - self.centre) / (_SQUASH * self.spread)).asinh()
            parts.append(squashed / features.shape[1] ** 0.5)
        return torch.cat(parts, 1)


def fitted_supplement(encoder: TextEncoder, samples: Samples, most_topics: int) -> TextSupplement:
    rows = torch.arange(0, len(samples), 1 + len(samples) // _MOST_TEXTS)
    batches = [samples.read(part) for part in rows.split(_BATCH)]
    counts = _counts(encoder, batches)
    texts_with = np.bincount(counts.indices, minlength=_BUCKETS)
    kept = np.argsort(-texts_with, kind="stable")[: min(_MOST_GRAMS, int((texts_with > 1).sum()))]
    idf = np.log((1 + len(rows)) / (1 + texts_with[kept])) + 1
    topics = _topics(counts[:, kept], idf, min(most_topics, len(rows) // _TEXTS_FOR_A_TOPIC, len(kept)))
    gram_of = torch.zeros(_BUCKETS, dtype=torch.int16)
    gram_of[kept] = torch.arange(1, len(kept) + 1, dtype=torch.int16)
    centre, spread = _statistics(batches)
    return TextSupplement(
        gram_of=gram_of,
        idf=pad(torch.tensor(idf).float(), (1, 0)),
        topics=pad(topics.half(), (0, 0, 1, 0)),
        centre=centre,
        spread=spread,
    )


def _counts(encoder: TextEncoder, batches: list[Tensor]) -> Any:
    """Sparse, with a row for each text and a column for each hash."""

    def places() -> Iterator[Tensor]:
        for index, stored in enumerate(batches):
            buckets, present = _buckets(*encoder.padded(stored))
            yield torch.stack([index * _BATCH + present.nonzero()[:, 0], buckets[present]])

    found = torch.cat([*places()], 1).numpy()
    return coo_array((np.ones(found.shape[1], np.float32), found), (sum(map(len, batches)), _BUCKETS)).tocsr()


def _topics(counts: Any, idf: np.ndarray, most: int) -> Tensor:
    """(n-grams, topics). Where n-grams always occur together, some topics would hold only rounding errors."""
    from sklearn.utils.extmath import randomized_svd  # slow to import

    if not most:
        return torch.zeros(len(idf), 0)
    lengths = np.sqrt(counts @ idf**2).clip(1e-12)
    weights = (counts * idf / lengths[:, None]).tocsr().astype(np.float32)
    _, strengths, topics = randomized_svd(weights, most, n_iter=2, random_state=0)
    return torch.tensor(topics[strengths > 1e-3 * strengths[0]].T)


def _statistics(batches: list[Tensor]) -> tuple[Tensor, Tensor]:
    parts = [columns for stored in batches if (columns := columns_of(stored)) is not None]
    if not parts:
        return torch.zeros(0), torch.ones(0)
    spread, centre = torch.std_mean(torch.cat(parts).double(), 0, correction=0)
    return centre.float(), torch.where(spread > 0, spread, 1).float()
