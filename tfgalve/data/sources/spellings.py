"""Decide which spellings of a label, such as `Cat` and `cat`, denote one class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from tfgalve.data.sources.labels import FULL_WIDTH_TO_ASCII, class_key
from tfgalve.errors import BadInput
from tfgalve.text import as_typed

INTEGER = re.compile(r"-?[0-9]+")
ZERO_PADDED_INTEGER = re.compile(r"-?0[0-9]+")
# The separator of 10,000 or 1.000 may be a decimal point or a thousands separator.
AMBIGUOUS_NUMBER = re.compile(r"-?\d{1,3}[.,]000")
# In shorter words case often carries meaning: Co and CO, mW and MW.
MIN_CASE_INSENSITIVE_WORD_LENGTH = 3


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def resolve_spellings(
    label_counts: Counter[str],
    known_classes: Sequence[str] = (),
    sibling_sets: Sequence[Collection[str]] = (),
    policy: str | None = None,
) -> dict[str, str]:
    """Map each label to its class name.

    Args:
        label_counts: the number of images of each label, as the user wrote it.
        known_classes: class names that already exist, as a model's do. An exact match wins.
        sibling_sets: sets of names that are distinct classes, as sibling directories are.
        policy: "merge" or "distinct", from `DataOptions.label_spellings`.

    Raises:
        BadInput: if spellings may be one class or several, and `policy` does not decide.
    """
    known_by_name = {normalize_name(name): name for name in known_classes}
    colliding_names = find_colliding_siblings(sibling_sets)
    fixed_names = known_by_name.keys() | colliding_names
    sibling_names = {normalize_name(name) for names in sibling_sets for name in names}
    spellings = [normalize_name(label) for label, _ in label_counts.most_common()]
    # train/OK and test/ok are one class, unless case distinguishes classes elsewhere in the data.
    ignore_case = not fixed_names and sibling_names.issuperset(spellings)

    groups: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys([*spellings, *sorted(fixed_names)]):
        groups[as_typed(name) if ignore_case else class_key(name)].append(name)
    targets: dict[str, str] = {}
    for group in groups.values():
        unresolved = [name for name in group if name not in fixed_names]
        if policy == "distinct" or not unresolved:
            continue
        fixed = [name for name in group if name in fixed_names]
        _check_mergeable(group, fixed, force=policy == "merge", ignore_case=ignore_case)
        candidates = fixed or [name for name in group if name in sibling_names]
        targets |= dict.fromkeys(unresolved, candidates[0] if candidates else _select_name(group))

    def get_class_name(label: str) -> str:
        name = targets.get(normalize_name(label), normalize_name(label))
        return label if label in known_classes else known_by_name.get(name, name)

    return {label: get_class_name(label) for label in label_counts}


def find_colliding_siblings(sibling_sets: Iterable[Collection[str]]) -> set[str]:
    """Return the names that have the `class_key` of a sibling, such as `Co` beside `CO`."""
    colliding_names = set()
    for siblings in sibling_sets:
        name_counts = Counter(map(normalize_name, siblings))
        if duplicates := sorted(x for x in siblings if name_counts[normalize_name(x)] > 1):
            raise BadInput(
                f"The classes {duplicates!a} differ only in Unicode normalization or in "
                "surrounding whitespace. Rename one, or put their images in one class."
            )
        key_counts = Counter(map(class_key, name_counts))
        colliding_names |= {name for name in name_counts if key_counts[class_key(name)] > 1}
    return colliding_names


def are_equivalent(labels: Iterable[str]) -> bool:
    """Return whether all `labels` are unambiguous spellings of one class."""
    spellings = {" ".join(normalize_name(x).translate(FULL_WIDTH_TO_ASCII).split()) for x in labels}
    if len(spellings) == 1:
        return True
    key, *other_keys = set(map(class_key, spellings))
    if other_keys:
        return False
    if INTEGER.fullmatch(key):
        padded = [name for name in spellings if ZERO_PADDED_INTEGER.fullmatch(name)]
        # 007 is 7, but 0 and 00 are two sizes, and 01 and 001 two codes.
        max_padded_count = 0 if key == "0" else 1
        return len(padded) <= max_padded_count and not any(
            map(AMBIGUOUS_NUMBER.fullmatch, spellings)
        )
    word_lists = [re.findall(r"[^\W\d_]+", name) for name in spellings]
    return all(map(_is_one_word, map(set, zip(*word_lists, strict=False))))


def _is_one_word(variants: set[str]) -> bool:
    """Accept `cat`, `Cat` and `CAT`. Reject `Co` and `CO`, or the genotypes `Aabb` and `aabb`."""
    word = min(variants).lower()
    return len(variants) == 1 or (
        len(word) >= MIN_CASE_INSENSITIVE_WORD_LENGTH
        and word[0] != word[1]
        and variants <= {word, word.upper(), word.capitalize()}
    )


def _check_mergeable(group: list[str], fixed: list[str], *, force: bool, ignore_case: bool) -> None:
    """Raise unless the spellings in `group` are one class. `fixed` has its existing classes."""
    if len(fixed) > 1:
        label = next(name for name in group if name not in fixed)
        raise BadInput(
            f"The label {label!r} matches several classes: {fixed}. Rename it to one of them, or "
            "add --label-spellings distinct if it is a class of its own."
        )
    is_lowercase_pair = len(group) == 2 and max(group) == min(group).lower()
    if not (force or are_equivalent(group) or (ignore_case and is_lowercase_pair)):
        origin = f" ({fixed[0]!r} is an existing class)" if fixed else ""
        raise BadInput(
            f"The labels {sorted(group)} may be separate classes or spellings of one{origin}. Add "
            "--label-spellings distinct to read every spelling as its own class, or "
            "--label-spellings merge to read them as one."
        )


def _select_name(group: list[str]) -> str:
    """Return the first, most frequent spelling, or for an integer the shortest plain one."""
    key = class_key(group[0])
    if not INTEGER.fullmatch(key) or all(map(AMBIGUOUS_NUMBER.fullmatch, group)):
        return group[0]
    return min((name if INTEGER.fullmatch(name) else key for name in group), key=len)
