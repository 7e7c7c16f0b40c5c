"""A sheet's bytes as text."""

import codecs
import logging
import re
from pathlib import Path

from tfgalve.errors import BadInput

# No encoding is guessed: a few class names are too little for chardet and charset-normalizer, which
# both garble some. But nearly any bytes are valid Windows-1252, so that is refused where it would
# give what Western text never has.
NOT_WESTERN = re.compile(
    rb"""
      (?<![A-Za-z\x80-\xff]) [\xa1-\xff]{2,} (?![A-Za-z\x80-\xff])  # a word of accents alone
    | (?<![A-Za-z\x80-\xff]) [\xc1-\xc3\xe1-\xe3] (?![A-Za-z\x80-\xff])  # a lone Cyrillic letter
    | [A-Za-z] [\xa3\xa5\xb3\xb9\xbf] [A-Za-z] | \xc3 [\xa1-\xbf]   # Polish, or rows in UTF-8
    | [\xa1-\xff]{4}                                                # four accents in a row
    | [\0\x81-\x83\x86-\x89\x8b\x8d\x8f\x90\x9d]                    # unassigned, or rare signs
    | [\x8a\x8c\x8e] (?![A-Za-z]{2}) | [a-z] [\x8a\x8c\x8e]         # a capital that starts no word
    | (?<![A-Za-z0-9\x80-\xff]) (?:                                 # punctuation that starts one
        [\x92\x94-\x97] [@-~\x80-\xfc] | [\x91\x93] [@-~\x80-\xfc] (?![^\r\n]*[\x92\x94]) )
    """,
    re.VERBOSE,
)

log = logging.getLogger(__name__)


def read_text(path: Path, encoding: str | None) -> str:
    """Without an `encoding`: UTF-16 by its mark, UTF-8, or Western Windows-1252."""
    raw = path.read_bytes()
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF8)):
        encoding = "utf-8" if raw.startswith(codecs.BOM_UTF8) else "utf-16"
    try:
        if "\0" not in (text := raw.decode(encoding or "utf-8")):
            return text.removeprefix("\ufeff")
        at = raw.index(0)
    except UnicodeDecodeError as error:
        at = error.start
    if not encoding and not NOT_WESTERN.search(raw):
        log.warning("%s is not UTF-8, and is read as Windows-1252. See --encoding.", path)
        return raw.decode("cp1252")
    line = raw.count(b"\n", 0, at) + 1
    raise BadInput(
        f"{path}, line {line}, is not in {encoding or 'UTF-8'}, and its encoding can't be told. "
        "Save it as CSV UTF-8. For DATA you can also name the encoding: --encoding cp1251 "
        "(Cyrillic), gbk (Chinese), cp932 (Shift JIS), cp1252 (Western) or another."
    )
