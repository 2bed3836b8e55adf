"""Columns that identify people. As features, their values would be stored in the model and in its export."""

import re
from collections.abc import Sequence

import numpy as np

from nlcore import Table

_SURVEYED = 300
_PERSON = "customer|client|user|patient|employee|student|member|person|passenger|contact|owner|author|sender|applicant"
_PLACE = "home|work|office|primary|billing|shipping|delivery|mailing|postal|street|cell|mobile"
_WHOSE = rf"^(({_PERSON}|{_PLACE}) )*"
"""What may stand before a heading. `revenue mobile` and `years at address` are about something else."""
_NAME = r"[^\W\d_]+(?:[ ,.'\u2019()\"-]+[^\W\d_]+){0,6}[.)\"]*"
_EMAIL = r"(?:[^<>@]{1,60}<|mailto:)?[^\s@<>;,]+@[^\s@<>;,]+\.[^\W\d]{2,}>?"

_BY_VALUE = re.compile(
    rf"{_EMAIL}(?:[;, ]+{_EMAIL})*+[;,]?"
    r"|\+\d{1,3}[ (-][\d ()./-]{6,}\d|\(\d{3}\) ?\d{3}[ -]\d{4}|\d{3}-\d{3}-\d{4}"  # a phone number
    r"|\d{3}-\d\d-\d{4}"  # a US social security number
    r"|[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?"  # an IBAN
)
_BY_HEADING = (
    (rf"\b(first|last|full|given|family|middle|sur|nick|{_PERSON}) ?name$", _NAME, 4),
    (r"^name$", _NAME, 10),
    (rf"^({_PERSON})$", rf"(?=.* ){_NAME}", 10),
    (rf"{_WHOSE}(user ?name|login|screen ?name)$", r"(?=.*[^\W\d])\S+", 4),
    (rf"{_WHOSE}((tele|cell)?phone|mobile|tel|fax)( ?(number|no|nr|\d))?$", r"(?:[\W_]*\d){7,19}", 4),
    (
        r"\b(ssn|social security|passport|national id|tax id|iban|card (number|no))( number| no)?$",
        r"(?=.*\d).{6,}",
        4,
    ),
    (rf"{_WHOSE}(address|street)( line)?( ?\d)?$", r"(?=.*\d)(?=.*[^\W\d]{3}).{5,}", 4),
    (r"\bip( ?addr(ess)?)?$", r"\d{1,3}(\.\d{1,3}){3}|[\da-fA-F:]{7,}", 4),
)
"""What a column is called, what its cells then look like, and how many different ones it has at least.

`phone` may also hold brands or yes and no, and `customer` a few kinds of customer."""
_PERSON_S_ID = re.compile(rf"\b({_PERSON}) ?(id|uuid|no|nr|number)$")


def identifies_people(table: Table, name: str) -> bool:
    """It goes by the column's distinct values, so that many cells of `not given` hide nothing."""
    rules = [
        (value, fewest) for heading, value, fewest in _BY_HEADING if re.search(heading, heading_words(name))
    ]
    if not rules and table.holds_numbers(name, np.arange(min(len(table), _SURVEYED))):
        return False
    values = [*filter(None, map(str.strip, dict.fromkeys(table.text(name))))][:_SURVEYED]
    if _share(_BY_VALUE, values) > 0.2:
        return True
    return any(len(values) >= fewest and _share(re.compile(value), values) > 0.5 for value, fewest in rules)


def is_a_person_s_id(name: str) -> bool:
    return bool(_PERSON_S_ID.search(heading_words(name)))


def _share(pattern: re.Pattern[str], values: Sequence[str]) -> float:
    return sum(len(value) < 200 and bool(pattern.fullmatch(value)) for value in values) / max(1, len(values))


def heading_words(name: str) -> str:
    """`first name` for FirstName and first_name."""
    return " ".join(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).strip().lower()
