"""Loads `--view`, which is `crisis`, a bundled view, or a YAML file of groups."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from crisisbench.benchmarks.spec import bundled_names, load_spec
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.records import Record
from crisisbench.core.taxonomy import Labels, Taxonomy, label_key
from crisisbench.core.views import CRISIS, NO_CRISIS, View
from crisisbench.files.yaml_records import bundled_yaml, read_yaml

_OUT_OF_SCOPE = "out_of_scope"


def _as_list(given: object) -> object:
    return given.split(",") if isinstance(given, str) else given or ()


_Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class _ViewFile(Record):
    # The default is the file's name.
    name: str | None = None
    groups: dict[str, _Names] = Field(min_length=1)
    out_of_scope: _Names = ()


def load_view(given: str | View, taxonomy: Taxonomy) -> View:
    """Load a view for a benchmark with these labels. One that is already loaded is returned."""
    if isinstance(given, View):
        return given
    if given == CRISIS:
        return _crisis_view(taxonomy)
    path = _view_file(given)
    declared = read_yaml(path, _ViewFile, as_text=True)
    try:
        return _for_taxonomy(declared, declared.name or path.stem, taxonomy)
    except InputError as error:
        raise InputError(f"The view {given}: {error}") from None


def check_view(given: str) -> None:
    """Refuse a name or a file that is not a view on any benchmark."""
    if given != CRISIS:
        read_yaml(_view_file(given), _ViewFile, as_text=True)


def _crisis_view(taxonomy: Taxonomy) -> View:
    if taxonomy.none_label is None and not taxonomy.multi_label:
        raise InputError(
            "The view crisis needs a label that means no crisis. Set none_label in the "
            "benchmark's spec, or give --view a YAML file with a group named no_crisis."
        )
    crises = tuple(label for label in taxonomy.scored_labels if label != taxonomy.none_label)
    return View(name=CRISIS, groups={CRISIS: crises}, finer=taxonomy)


def _view_file(given: str) -> Path:
    shipped = bundled_yaml("views")
    if given in shipped:
        return shipped[given]
    if Path(given).suffix.lower() not in (".yaml", ".yml", ".json"):
        raise unknown_choice("view", given, [CRISIS, *shipped, "a YAML file"])
    return Path(given).expanduser()


def _for_taxonomy(declared: _ViewFile, name: str, taxonomy: Taxonomy) -> View:
    places = _places(declared, taxonomy)

    def labels_in(place: str) -> Labels:
        return tuple(label for label in taxonomy.scored_labels if places[label] == place)

    named = [group for group in declared.groups if _place_of(group, taxonomy) != NO_CRISIS]
    if len({label_key(group) for group in named} - {""}) < len(named):
        raise InputError("each group needs a different name.")
    if not (groups := {group: labels_in(group) for group in named if labels_in(group)}):
        raise InputError("none of its crisis groups has a label of this benchmark.")
    for group in groups:
        if (label := taxonomy.resolve(group)) and label not in groups[group]:
            raise InputError(
                f"the group {group} is named after a label that is not in it. Rename the group."
            )
    # The name is part of the signature.
    word = "-".join(re.findall(r"\w+", name))[:40] or "custom"
    return View(name=word, groups=groups, out_of_scope=labels_in(_OUT_OF_SCOPE), finer=taxonomy)


def _places(declared: _ViewFile, taxonomy: Taxonomy) -> dict[str, str]:
    """Return each scored label's group. There is no default group, as that could hide a crisis."""
    if _OUT_OF_SCOPE in declared.groups:
        raise InputError(f"{_OUT_OF_SCOPE} must be a top-level key. Move it out of `groups`.")
    places = {taxonomy.none_label: NO_CRISIS} if taxonomy.none_label else {}
    listed = [(_place_of(group, taxonomy), names) for group, names in declared.groups.items()]
    for place, names in (*listed, (_OUT_OF_SCOPE, declared.out_of_scope)):
        for label in (label for name in names for label in _labels_named(name.strip(), taxonomy)):
            if places.setdefault(label, place) != place:
                raise InputError(f"{label} is in both {places[label]} and {place}. Keep one.")
    if missing := [label for label in taxonomy.scored_labels if label not in places]:
        raise InputError(
            f"these labels are in no group: {name_some(missing, most=30)}. Put each in a crisis "
            f"group, in the group {NO_CRISIS}, or under {_OUT_OF_SCOPE}."
        )
    return places


def _place_of(group: str, taxonomy: Taxonomy) -> str:
    means_none = label_key(group) in map(label_key, (NO_CRISIS, taxonomy.none_label or NO_CRISIS))
    return NO_CRISIS if means_none else group


def _labels_named(name: str, taxonomy: Taxonomy) -> Labels:
    """Expand a name into labels. A type covers all its times; other benchmarks' names give none."""
    own = (spelling for category in taxonomy.categories for spelling in category.spellings)
    if name in _bundled_labels() and name not in map(str.lower, (*taxonomy.labels, *own)):
        return ()
    if category := taxonomy.scored_by_type().resolve(name):
        if category in taxonomy.types:
            scored = taxonomy.scored_labels
            return tuple(label for label in scored if taxonomy.type_of(label) == category)
        return (taxonomy.type_of(category),) if taxonomy.types_only else (category,)
    raise unknown_choice("label", name, dict.fromkeys((*taxonomy.types, *taxonomy.labels)))


@cache
def _bundled_labels() -> frozenset[str]:
    taxonomies = [load_spec(name).taxonomy for name in bundled_names()]
    return frozenset(name for own in taxonomies for name in (*own.types, *own.labels))
