"""Writes `weights.bin`. core/src/scan/classifier/network.rs gives its layout."""

from pathlib import Path

import torch
from network import Network
from torch import Tensor

ROOT = Path(__file__).resolve().parent.parent
CUE_BITS, ENOUGH = 17, 64
VALUE_POINT, WEIGHT_POINT, VECTOR_POINT = 6, 12, 2


def write(network: Network, cues: Tensor, hashes: list[int], block: float, warn: float) -> None:
    """`hashes` has the commonest words first, and `cues` one more row, for any other word."""
    slots = cues[-1].repeat(1 << CUE_BITS)
    for row, word_hash in reversed(list(enumerate(hashes))):
        slots[word_hash * 0x9E3779B1 % 2**32 >> 32 - CUE_BITS] = cues[row]
    parts = [fixed(slots * ENOUGH, 0, 1), fixed(torch.tensor([warn, block]), VALUE_POINT, 2)]
    parts.append(fixed(network.marks.weight.T, VALUE_POINT, 2))
    first, *further = network.convolutions
    for layer in [first, *network.glance[::2], *further, *network.verdict[::2]]:
        parts += [fixed(layer.weight, WEIGHT_POINT, 2), fixed(layer.bias, VALUE_POINT, 2)]
    ascending, rows = torch.tensor(hashes).sort()
    vectors = network.words.table()[[*rows.tolist(), -1]]
    parts += [ascending.numpy().astype("<u4").tobytes(), fixed(vectors, VECTOR_POINT, 1)]
    (ROOT / "core/src/scan/classifier/weights.bin").write_bytes(b"".join(parts))


def fixed(values: Tensor, point: int, size: int) -> bytes:
    """Signed numbers of `size` bytes, with that many bits after the point."""
    most = 2 ** (8 * size - 1) - 1
    return bytes((values.detach() * 2**point).round().clamp(-most, most).numpy().astype(f"<i{size}").tobytes())
