"""A key for each class. The page's commands use neither digits nor letters."""

import string

KEYS = "1234567890" + string.ascii_lowercase


def keys_for(class_names: list[str]) -> list[str]:
    """A class such as "7" or "B" gets its own. With too many classes, typing searches instead."""
    if len(class_names) > len(KEYS):
        return [""] * len(class_names)
    names = [name.lower() for name in class_names]
    own = {name for name in names if name in {*KEYS} and names.count(name) == 1}
    free = (key for key in KEYS if key not in own)
    return [name if name in own else next(free) for name in names]
