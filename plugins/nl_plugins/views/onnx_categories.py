"""For each category, an RE2 pattern of every spelling that `nl predict` takes for it.

ONNX cannot fold text: it has no Unicode normalisation, and its lowering depends on the server's locale. So the
pattern inverts the reader's folding, which is NFKC, case folding, single spaces and no final full stop.
"""

import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import permutations

_LONGEST_CHAIN = 12
"""Where ligatures overlap for longer, as in a run of 1s or dots, the pattern is cut, or it would grow cubically."""
_MOST_REORDERED_MARKS = 3
_LONGEST_IN_FULL = 1000
"""Of a longer category, only the case and the spacing may vary, since RE2 limits the size of a pattern."""

Spans = Mapping[tuple[int, int], str]
"""By the start and end of a part of the text: the pattern of the ways to write that part as one unit."""


def _folded(text: str) -> str:
    """Decomposed, so that the folding of a text is that of its characters, one after the other."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFKC", text).casefold())


@cache
def _variants() -> dict[str, str]:
    """By folded text, the other characters that fold to it: 'ss' has ß and ẞ, and ' ' all white space."""
    variants: dict[str, str] = defaultdict(str)
    for character in filter(_may_fold, map(chr, range(sys.maxunicode + 1))):
        folded = " " if character.isspace() else _folded(character)
        if folded != character:
            variants[folded] += character
    return dict(variants)


def _may_fold(character: str) -> bool:
    return unicodedata.category(character) not in ("Cn", "Co", "Cs")  # unassigned, private or a surrogate


def _escaped(characters: Iterable[str]) -> str:
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in characters)


def _space() -> str:
    return f"[{_escaped(' ' + _variants()[' '])}]"


def _either(patterns: Sequence[str]) -> str:
    return patterns[0] if len(patterns) == 1 else f"(?:{'|'.join(patterns)})"


def category_pattern(category: str) -> str:
    """`category` is folded already, as a column's reading stores it."""
    # The reader drops leading space and one final full stop. A category that ends so must have had that stop.
    text = f" {unicodedata.normalize('NFD', category)}."
    needs_stop = category.endswith((".", " "))
    if len(text) > _LONGEST_IN_FULL:
        words = f"{_space()}+".join(map(_escaped, category.split(" ")))
        return rf"(?i){_space()}*{words}\.{'' if needs_stop else '?'}{_space()}*"
    spans = _characters(text) | _reordered_marks(text)
    spans[0, 1] = f"{_space()}*"
    if not needs_stop:
        spans[len(text) - 1, len(text)] += "?"
    return f"{_joined(spans, 0, len(text))}{_space()}*"


def _characters(text: str) -> dict[tuple[int, int], str]:
    """The parts that one character can stand for."""
    variants, spans = _variants(), {}
    longest = _longest_folding()
    for start, first in enumerate(text):
        for end in range(start + 1, min(start + longest, len(text)) + 1):
            own = first if end == start + 1 else ""
            if characters := own + variants.get(text[start:end], ""):
                # More spaces may come before a space, or before an accent that folds to one with a mark.
                spans[start, end] = f"{_space()}*" * (first == " ") + f"[{_escaped(characters)}]"
    return spans


@cache
def _longest_folding() -> int:
    return max(map(len, _variants()))


def _reordered_marks(text: str) -> dict[tuple[int, int], str]:
    """A letter with several marks, in each order that means the same. Vietnamese and Arabic are typed in either."""
    spans = {}
    letters = [place for place, character in enumerate(text) if not unicodedata.combining(character)]
    for start, end in zip(letters, [*letters[1:], len(text)], strict=True):
        letter, marks = text[start], text[start + 1 : end]
        if 2 <= len(marks) <= _MOST_REORDERED_MARKS:
            orders = {letter + "".join(order) for order in permutations(marks)}
            same = sorted(each for each in orders if unicodedata.normalize("NFD", each) == text[start:end])
            spans[start, end] = _either([_joined(_characters(each), 0, len(each)) for each in same])
    return spans


def _joined(spans: Spans, start: int, end: int) -> str:
    """The pattern of a part of the text, which is halved where no span crosses, if it can be."""
    if end - start <= 1:
        return spans.get((start, end), "")
    inside = {(left, right): each for (left, right), each in spans.items() if start <= left and right <= end}
    crossing = defaultdict(list)
    for left, right in inside:
        for place in range(left + 1, right):
            crossing[place].append((left, right))
    cut = min(range(start + 1, end), key=lambda place: (bool(crossing[place]), abs(2 * place - start - end)))
    ways = [_joined(inside, start, cut) + _joined(inside, cut, end)]
    for left, right in crossing[cut]:
        if end - start <= _LONGEST_CHAIN or (left, right) == (start, end):
            ways.append(_joined(inside, start, left) + inside[left, right] + _joined(inside, right, end))
    return _either(ways)
