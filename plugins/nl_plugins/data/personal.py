"""Columns that identify people. As features, their values would be stored in the model and in its export."""

import re
from collections.abc import Sequence

_PERSON = "customer|client|user|patient|employee|student|member|person|passenger|contact|owner|author|sender|applicant"
_NAME = r"[^\W\d_]+(?:[ ,.'\u2019()\"-]+[^\W\d_]+){0,6}[.)\"]*"
_LONG_NUMBER = r"(?:[\W_]*\d){7,19}"
_CODE = r"(?=.*\d)\S+(?: \S+){0,7}"

_BY_VALUE = re.compile(
    r"(?:[^<>@]{1,60}<|mailto:)?[^\s@<>]+@[^\s@<>]+\.[^\W\d]{2,}>?"  # an e-mail address, perhaps after a name
    r"|\+\d{1,3}[ (-][\d ()./-]{6,}\d|\(\d{3}\) ?\d{3}[ -]\d{4}|\d{3}-\d{3}-\d{4}"  # a phone number
    r"|\d{3}-\d\d-\d{4}"  # a US social security number
    r"|[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?"  # an IBAN
)
_BY_HEADING = {
    rf"^name$|\b(first|last|full|given|family|middle|sur|nick|{_PERSON}) ?name$": _NAME,
    rf"^({_PERSON})$": rf"(?=.* ){_NAME}",
    r"\b(user ?name|login|screen ?name)$": r"\S+",
    r"\b((tele|cell ?)?phone|mobile|tel|fax)( ?(number|no|nr|\d))?$": _LONG_NUMBER,
    r"\b(ssn|social security|passport|national id|tax id|iban|(credit )?card (number|no))( number| no)?$": _CODE,
    r"\b(address|street)( line)?( ?\d)?$": r"(?=.*\d)(?=.*[^\W\d]{3})[^\n]{5,150}",
    r"\bip( ?addr(ess)?)?$": r"\d{1,3}(\.\d{1,3}){3}|[\da-fA-F:]{7,}",
}
"""What a column is called, and what its cells must then look like: `phone` may also hold brands, or yes and no."""
_PERSON_S_ID = re.compile(rf"\b({_PERSON}) ?(id|uuid|no|nr|number)$")
_MOST_FLAG_VALUES = 3
"""As of yes, no and unknown."""


def identifies_people(name: str, cells: Sequence[str]) -> bool:
    """`cells` are some of the column's that are not blank."""
    if _mostly(_BY_VALUE, cells):
        return True
    patterns = (
        re.compile(value) for heading, value in _BY_HEADING.items() if re.search(heading, _words(name))
    )
    return len(set(cells)) > _MOST_FLAG_VALUES and any(_mostly(pattern, cells) for pattern in patterns)


def is_a_person_s_id(name: str) -> bool:
    return bool(_PERSON_S_ID.search(_words(name)))


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return 2 * sum(len(cell) < 200 and bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _words(name: str) -> str:
    """`first name` for FirstName and first_name."""
    return " ".join(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).strip().lower()
