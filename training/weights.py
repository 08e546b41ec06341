"""Writes `weights.bin`. core/src/scan/classifier/network.rs gives its layout."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from network import Network
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parent.parent
SLOT_BITS, SPILL, ENOUGH = 17, 32, 64
VALUE_POINT, WEIGHT_POINT, VECTOR_POINT = 6, 12, 2


def write(
    networks: list[Network], glance: nn.Sequential, cues: Tensor, hashes: list[int], block: float, warn: float
) -> None:
    """`hashes` has the commonest words first, and `cues` one more row, for any other word."""
    slots, rows = cues[-1].repeat(1 << SLOT_BITS), np.full((1 << SLOT_BITS) + SPILL, len(hashes))
    first_claims: dict[int, int] = {}
    for row, word_hash in enumerate(hashes):
        slot = word_hash * 0x9E3779B1 % 2**32 >> 32 - SLOT_BITS
        first_claims.setdefault(slot, row)
        rows[slot + np.argmax(rows[slot:] == len(hashes))] = row
    slots[list(first_claims)] = cues[list(first_claims.values())]
    assert len(set(rows)) == len(hashes) + 1 < 2**16, "the vocabulary does not fit"
    parts = [fixed(slots * ENOUGH, 0, 1), fixed(torch.tensor([warn, block]), VALUE_POINT, 2), layers(glance[::2])]
    parts += [np.append(rows, len(hashes)).astype("<u2").tobytes(), np.array(hashes, "<u4").tobytes()]
    for network in networks:
        parts.append(fixed(network.words.table(), VECTOR_POINT, 1))
        parts += [fixed(network.marks.weight.T, VALUE_POINT, 2), layers([*network.convolutions, *network.verdict[::2]])]
    (ROOT / "core/src/scan/classifier/weights.bin").write_bytes(b"".join(parts))


def layers(linear: Iterable[nn.Linear]) -> bytes:
    return b"".join(fixed(layer.weight, WEIGHT_POINT, 2) + fixed(layer.bias, VALUE_POINT, 2) for layer in linear)


def fixed(values: Tensor, point: int, size: int) -> bytes:
    """Signed numbers of `size` bytes, with that many bits after the point."""
    most = 2 ** (8 * size - 1) - 1
    return bytes((values.detach() * 2**point).round().clamp(-most, most).numpy().astype(f"<i{size}").tobytes())
