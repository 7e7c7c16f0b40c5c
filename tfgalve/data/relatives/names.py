"""The parts of paths that could name a group, and the orders that names could stand in."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfgalve.data.relatives.columns import MANY_SETS, SUBJECTS, SUBJECTS_IF_MANY
from tfgalve.errors import BadInput
from tfgalve.selection.ids import as_ids

FIELD = re.compile(r"[^\W_]+")
TOKEN = re.compile(r"\d+|[^\W\d_]+")
NUMBER = re.compile(r"\d+")
SUBJECT = re.compile(
    rf"(?<![a-z])({'|'.join(sorted(SUBJECTS | SUBJECTS_IF_MANY))})[ _-]?(?:id[ _-]?)?(\d+)"
)
FROM_EACH_END = 4
FOLDER_LEVELS = 3


class Names:
    """`paths` use "/"."""

    def __init__(self, paths: Sequence[str]) -> None:
        levels = zip(min(paths).split("/")[:-1], max(paths).split("/")[:-1], strict=False)
        root = sum(len(a) + 1 for a, _ in itertools.takewhile(lambda x: x[0] == x[1], levels))
        self.paths = [path[root:] for path in paths]
        parts = [path.casefold().rpartition("/") for path in self.paths]
        self.folders = [folder for folder, _, _ in parts]
        self.stems = [re.sub(r"\.[a-z]\w{1,3}$", "", name) for _, _, name in parts]

    def parts(self) -> Iterator[tuple[str, str, list[str]]]:
        """Yield each part's stored key, its description, and its text in each path, or ""."""
        levels = [folder.split("/") for folder in self.folders]
        for level in range(1, FOLDER_LEVELS + 1):
            where = "the sub-folders" if level == 1 else f"the folders {level} levels up"
            texts = [each[-level] if len(each) >= level else "" for each in levels]
            yield f"directory:{level}", where, texts
        yield "stem", "the file names", self.stems
        fields, tokens, numbers = (
            [[*pattern.finditer(stem)] for stem in self.stems] for pattern in (FIELD, TOKEN, NUMBER)
        )
        for count in range(1, 2 * FROM_EACH_END + 1):
            description = f"the first {count} parts of the file names"
            yield f"first_tokens:{count}", description, _at(tokens, count - 1, _up_to)
        for number in range(1, FROM_EACH_END + 1):
            description = f"the file names but for their last {number} parts"
            yield f"without_last_fields:{number}", description, _at(fields, -1 - number, _up_to)
            description = f"part {number} of the file names"
            yield f"field:{number}", description, _at(fields, number - 1, _text)
            description = f"part {number} from the end of the file names"
            yield f"field_from_end:{number}", description, _at(fields, -number, _text)
            description = f"number {number} in the file names"
            yield f"number:{number}", description, _at(numbers, number - 1, _text)
            description = f"number {number} from the end of the file names"
            yield f"number_from_end:{number}", description, _at(numbers, -number, _text)

    def subjects(self) -> dict[str, list[str]]:
        """Numbers that a path itself calls a patient's, a video's or the like, by that word."""
        found = [dict(SUBJECT.findall(path.casefold())) for path in self.paths]
        words = sorted({word for each in found for word in each})
        return {word: [each.get(word, "") for each in found] for word in words}

    def without_last_part(self) -> list[str]:
        """P012 of P012_left, if most files are in a hundred or more such sets."""
        starts = _at([[*FIELD.finditer(stem)] for stem in self.stems], -2, _up_to)
        sizes = Counter(pair for pair in zip(self.folders, starts, strict=True) if pair[1])
        shared = {pair: size for pair, size in sizes.items() if size > 1}
        many = len({start for _, start in shared}) >= MANY_SETS
        return starts if many and 2 * sum(shared.values()) > len(starts) else []

    def matching(self, pattern: str) -> np.ndarray:
        """What the pattern, or its groups, find in each file's name, or else in its path."""
        try:
            search = re.compile(pattern).search
        except re.error as error:
            raise BadInput(f"--group-pattern is no regular expression: {error}.") from error
        for texts in ([path.rpartition("/")[2] for path in self.paths], self.paths):
            if any(found := [*map(search, texts)]):
                ids = ("/".join(x.groups("") or [x[0]]) if x else "" for x in found)
                return as_ids(np.array([*ids]))
        raise BadInput(
            f"--group-pattern {pattern!r} matches no file, such as {self.paths[0]}. "
            r"For patient12_left.jpg, write 'patient\d+'."
        )

    def orders(self) -> Iterator[tuple[str, list]]:
        """Sort keys, in which 9 comes before 10."""
        natural = [NUMBER.sub(lambda x: x[0].zfill(20), stem) for stem in self.stems]
        yield "runs of file names", natural
        yield "runs of file names", [f"{x}/{y}" for x, y in zip(self.folders, natural, strict=True)]
        last = [(NUMBER.findall(stem) or [""])[-1].zfill(20) for stem in self.stems]
        yield "runs of the last number in the file names", last


def _at(found: list[list[re.Match]], place: int, read: Callable[[re.Match], str]) -> list[str]:
    return [read(each[place]) if -len(each) <= place < len(each) else "" for each in found]


def _text(match: re.Match) -> str:
    return match[0]


def _up_to(match: re.Match) -> str:
    return match.string[: match.end()]
