"""Columns of free text: alone as a text encoder's inputs, and beside other columns as the topics of their words."""

import base64
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlcore import Table

_MOST_WORDS, _MOST_TOPICS, _MOST_FITTED = 10_000, 100, 50_000
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese, where each letter counts
WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]{{2,}}"


def usual_words(cells: Sequence[str]) -> float:
    """Between spaces, so that an address or a code is one word. Two letters of an unspaced script make one."""
    return statistics.median(
        len(cell.split()) + len(re.findall(f"[{_UNSPACED}]", cell)) // 2 for cell in cells
    )


def joined_texts(table: Table, names: Sequence[str]) -> NDArray[np.object_]:
    rows = zip(*map(table.text, names), strict=True)
    return np.array(["\n".join(filter(None, map(str.strip, cells))) for cells in rows], object)


def _vectoriser(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # scikit-learn is slow to import

    return TfidfVectorizer(token_pattern=WORD, sublinear_tf=True, dtype=np.float32, **options)


def fitted_topics(texts: Sequence[str], weakest: float, dtype: str) -> dict[str, Any] | None:
    """Latent semantic analysis, as JSON values. None if hardly a word is in two texts.

    Where words always occur together, some topics hold only rounding errors, which standardising would blow up. So
    those whose singular value is under `weakest` times the largest are dropped. The rest are stored in float16,
    which hides how a CPU rounds a fit whose `dtype` is float64.
    """
    from sklearn.decomposition import TruncatedSVD

    texts, vectoriser = (
        texts[:: 1 + len(texts) // _MOST_FITTED],
        _vectoriser(min_df=2, max_features=_MOST_WORDS),
    )
    try:
        weights = vectoriser.fit_transform(texts)
        count = min(_MOST_TOPICS, weights.shape[1], max(2, len(texts) // 10))
        with np.errstate(invalid="ignore", divide="ignore"):
            svd = TruncatedSVD(count, random_state=0).fit(weights.astype(dtype))
    except ValueError:
        return None
    topics = svd.components_[svd.singular_values_ >= weakest * svd.singular_values_[0]]
    return {
        "words": vectoriser.get_feature_names_out().tolist(),
        "rarity": vectoriser.idf_.tolist(),
        "topics": base64.b64encode(topics.astype("<f2").tobytes()).decode(),
    }


def topic_matrix(fitted: Mapping[str, Any]) -> NDArray[np.float32]:
    return (
        np.frombuffer(base64.b64decode(fitted["topics"]), "<f2")
        .reshape(-1, len(fitted["words"]))
        .astype(np.float32)
    )


def topics_of(texts: Sequence[str], fitted: Mapping[str, Any]) -> NDArray[np.float32]:
    vectoriser = _vectoriser(vocabulary=fitted["words"])
    vectoriser.idf_ = np.array(fitted["rarity"], np.float32)
    return np.asarray(vectoriser.transform(texts) @ topic_matrix(fitted).T)
