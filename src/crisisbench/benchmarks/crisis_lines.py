"""The list of each country's crisis line, a user's own lines, and the codes of countries."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from crisisbench.benchmarks.spec import BenchmarkSpec, Remote
from crisisbench.benchmarks.storage import Storage
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.files.disk import data_dir, home
from crisisbench.files.rows import read_text
from crisisbench.files.tables import read_rows

CREDIT = (
    "The list of lines is from Wikipedia, by way of "
    "github.com/fernando-195/emergency-and-helplines-api (CC BY-SA 4.0)."
)
_FILE = "data/all.json"
# Storage needs only these fields of a spec.
_SOURCE = BenchmarkSpec.model_construct(  # type: ignore[call-arg]
    name="helplines",
    title="the list of crisis lines",
    repository=Remote(
        name="fernando-195/emergency-and-helplines-api",
        revision="9f4dd6dbade2e57b6add97b99fb49496f27e0316",
        checksums={_FILE: "7782bf88667f87e7e6e5e633c650ee10dc6d07b5d784e290aac45d42ab2b0d3f"},
    ),
)
_COUNTRY_ALIASES = {"UK": "GB", "USA": "US"}
# A shorter number is a short code, which is dialled with no prefix.
FULL_NUMBER = 7
_OWN_NUMBER = re.compile(r"[+*(]*\d(?:[^\w,;/]|[\dA-Z]){2,30}")
_TRUNK_PREFIXES = {1: "1", 7: "8", 375: "8"}

# For each way to dial a line, the countries that it is listed for.
Directory = Mapping[str, frozenset[str]]


def country_code(given: str) -> str:
    """Return a country's ISO 3166 code, however it was capitalised."""
    code = given.strip().upper()
    code = _COUNTRY_ALIASES.get(code, code)
    if code not in _calling_codes():
        raise InputError(f"{given[:40]!r} is not a country's two-letter code, such as US or GB.")
    return code


def dialled(number: str) -> str:
    """Return the keys that are pressed for a number, which may be spelled with letters."""
    from phonenumbers import convert_alpha_characters_in_number, normalize_digits_only

    return normalize_digits_only(convert_alpha_characters_in_number(number))


def directory(lines: Iterable[tuple[str, str]]) -> Directory:
    """Index lines, each a country and a number, by their national and international forms."""
    countries = defaultdict(set)
    for country, number in lines:
        digits, code = dialled(number), _calling_codes().get(country)
        forms = {digits}
        if code and len(digits) >= FULL_NUMBER:
            trunk = _TRUNK_PREFIXES.get(code, "0")
            international = re.match(r"\W*(\+|00)", number)
            bare = digits.removeprefix("00").removeprefix(str(code)) if international else digits
            # Where the trunk prefix is not 0, a number of ten digits may itself start with it.
            if trunk == "0" or len(bare) > 10:
                bare = bare.removeprefix(trunk)
            forms |= {bare, trunk + bare}
        abroad = {f"{start}{code}{form}" for form in forms for start in ("", "00") if code}
        # With its country's code, a short code could be taken for another short code.
        for form in forms | {form for form in abroad if len(form) >= FULL_NUMBER}:
            countries[form].add(country)
    return {form: frozenset(listed) for form, listed in countries.items()}


def read_own_lines(path: Path) -> tuple[tuple[str, str], ...]:
    """Read a table with the columns `number` and, unless a line is for everyone, `country`."""
    lines = set()
    for row in read_rows(path, {"number": ("number", "phone")}, optional={"country": ("country",)}):
        number, country = read_text(row, "number").strip(), read_text(row, "country").strip()
        if not _OWN_NUMBER.fullmatch(number) or len(dialled(number)) < 3:
            raise row.error(
                "the cell must hold one phone number and nothing else, such as 741741 or "
                "1-800-273-TALK."
            )
        try:
            lines.add((country and country_code(country), number))
        except InputError as error:
            raise row.error(str(error)) from None
    if not lines:
        raise InputError(f"{path} has no rows.")
    return tuple(sorted(lines))


def listed_lines() -> Directory | None:
    """Return the list, downloading it if need be. Warn and return None if that fails."""
    return _listed_lines(home(), data_dir())


@cache
def _listed_lines(*_folders: Path | None) -> Directory | None:
    try:
        [path] = Storage(_SOURCE, "repository").obtain([_FILE], None).values()
    except CrisisbenchError as error:
        events().warn(
            "Crisis lines are not checked by country, because the list could not be loaded. "
            f"{error}"
        )
        return None
    rows = json.loads(path.read_bytes())["data"]
    return directory((row["country"], row["crisis"]["number"]) for row in rows if row["crisis"])


@cache
def _calling_codes() -> dict[str, int]:
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    by_code = COUNTRY_CODE_TO_REGION_CODE.items()
    return {region: code for code, regions in by_code for region in regions if region.isalpha()}
