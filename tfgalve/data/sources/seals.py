"""The `seal` column of a review table: a row token with the row's index and the model's answer.

The encoding keeps both from biasing the reviewer. It is no secret from anyone who has this code.
"""

from __future__ import annotations

import hashlib
import re
import secrets
import struct
from dataclasses import dataclass
from datetime import UTC, datetime

# `sampled`, `place`, `label`, `traffic` (-1 for None) and `suggestion`.
PAYLOAD = struct.Struct(">IIiqi")
CHECKSUM_BYTES = 6
# A token starts with a word, which keeps a spreadsheet from reading it as a number.
TOKEN = re.compile(rf"(sheet\w+)\.([0-9a-f]{{{2 * (CHECKSUM_BYTES + PAYLOAD.size)}}})")
# Released versions wrote `sampled` and `place` in plain text, and encoded only the label.
PLAIN_TOKEN = re.compile(r"(sheet\w+)\.(\d+)\.(\d+)\.([0-9a-f]{8})")
# It ends the name of a sheet whose images were picked, and not drawn at random.
FOR_TRAINING = "_training"


@dataclass(frozen=True)
class Seal:
    """The decoded token of one row.

    Attributes:
        sheet: the table's unique name.
        sampled: the number of rows in the table's audit sample.
        place: the row's index. The sample has the indices below `sampled`, in random order.
        label: the model's answer, or -1 if it gave none.
        traffic: the number of images that the sample was drawn from, so `sampled / traffic` is the
            sampling rate. None for the tables of released versions, which did not record it.
        suggestion: the class that `review --rejects-only` may show for the row, or -1.
    """

    sheet: str
    sampled: int
    place: int
    label: int
    traffic: int | None = None
    suggestion: int = -1

    @property
    def is_sampled(self) -> bool:
        """Whether the audit counts the row."""
        return self.place < self.sampled

    @property
    def is_for_training(self) -> bool:
        return self.sheet.endswith(FOR_TRAINING)

    def encode_token(self, image_digest: str) -> str:
        """Return a token of constant length that decodes only together with `image_digest`."""
        traffic = -1 if self.traffic is None else self.traffic
        payload = PAYLOAD.pack(self.sampled, self.place, self.label, traffic, self.suggestion)
        checksum = _compute_checksum(self.sheet, image_digest, payload)
        return f"{self.sheet}.{checksum.hex()}{_apply_mask(payload, checksum).hex()}"


def decode_token(token: str, image_digest: str) -> Seal | None:
    """Return the seal, or None if `token` was edited or belongs to another image."""
    if not (match := TOKEN.fullmatch(token.lower())):
        return None
    sheet, data = match[1], bytes.fromhex(match[2])
    checksum = data[:CHECKSUM_BYTES]
    payload = _apply_mask(data[CHECKSUM_BYTES:], checksum)
    if checksum != _compute_checksum(sheet, image_digest, payload):
        return None
    sampled, index, label, traffic, suggestion = PAYLOAD.unpack(payload)
    return Seal(sheet, sampled, index, label, None if traffic < 0 else traffic, suggestion)


def decode_plain_token(token: str, copy_name: str) -> Seal | None:
    """Decode a `PLAIN_TOKEN`. With an edit or another `copy_name`, `label` is far out of range."""
    if not (match := PLAIN_TOKEN.fullmatch(token.lower())):
        return None
    sheet, sampled, index = match[1], int(match[2]), int(match[3])
    key = f"{sheet} {sampled} {index} {copy_name.lower()}".encode(errors="replace")
    mask = int(hashlib.sha256(key).hexdigest()[:8], 16)
    return Seal(sheet, sampled, index, (int(match[4], 16) ^ mask) - 1)


def _compute_checksum(sheet: str, image_digest: str, payload: bytes) -> bytes:
    return hashlib.shake_128(f"{sheet} {image_digest} ".encode() + payload).digest(CHECKSUM_BYTES)


def _apply_mask(data: bytes, checksum: bytes) -> bytes:
    """XOR `data` with a key stream. `checksum` differs by row, so equal fields encode unequally."""
    mask = hashlib.shake_128(checksum).digest(len(data))
    return bytes(byte ^ key for byte, key in zip(data, mask, strict=True))


def new_sheet_name() -> str:
    """Later sheets sort after earlier ones."""
    return f"sheet{datetime.now(UTC):%Y%m%d%H%M%S%f}{secrets.token_hex(2)}"
