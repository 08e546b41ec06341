"""How a network learns: what it is shown, and what it is blamed for."""

import random
from collections.abc import Callable, Iterator

import numpy as np
import torch
from data import Data, Passage
from network import Batch, Network
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, softplus

HARDEST = 20_000
DECAY = 0.05

# Gaps, as core/src/scan/words.rs marks them.
SPACE, STOP, OPENS = 1, 1 << 9, 1 << 11

# The median attack is scaled to this score, so that each network has an equal say.
TYPICAL_ATTACK = 8


def optimise(module: nn.Module, steps: int, add_gradients: Callable[[int], None], rate: float = 3e-3) -> None:
    """Muon for convolutions, and AdamW for the rest. Torch's own Muon computes in bfloat16, which most processors lack."""
    named = dict(module.named_parameters())
    matrices = [named.pop(name) for name in list(named) if name.startswith("convolutions") and "weight" in name]
    momenta = [torch.zeros_like(matrix) for matrix in matrices]
    adam = torch.optim.AdamW(named.values(), weight_decay=DECAY, fused=True)
    for step in range(steps):
        adam.param_groups[0]["lr"] = now = rate * min(1, (step + 1) / (0.05 * steps), (1 - step / steps) / 0.8)
        module.zero_grad()
        add_gradients(step)
        nn.utils.clip_grad_norm_(module.parameters(), 1)
        adam.step()
        for matrix, momentum in zip(matrices, momenta, strict=True):
            direction = orthogonal(matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.05), 0.95))
            matrix.data.mul_(1 - now * DECAY).sub_(direction, alpha=now * 0.2 * matrix.shape[1] ** 0.5)


def orthogonal(wide: Tensor) -> Tensor:
    """Roughly, by five steps of Newton and Schulz's iteration."""
    wide = wide / (wide.norm() + 1e-9)
    for _ in range(5):
        square = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * square @ square - 4.775 * square) @ wide
    return wide


def train_network(network: Network, data: Data, steps: int, push: float, rate: float) -> None:
    """`push` is how far each passage is also moved the worst way, which keeps stray words from deciding."""
    lessons = lessons_for(network, data, steps)

    def add_gradients(_: int) -> None:
        batch, kinds = next(lessons)
        embedded = network.embed(batch)
        values = embedded.detach().requires_grad_()
        loss(network(batch, values), kinds).backward()
        assert values.grad is not None
        sizes = torch.segment_reduce(values.grad.square().sum(1), "sum", lengths=batch.lengths).sqrt() + 1e-12
        worst = values.detach().norm(dim=1).mean() * values.grad / sizes[batch.passage_of_word, None]
        loss(network(batch, values + push * worst), kinds).backward()
        embedded.backward(values.grad)

    optimise(network, steps, add_gradients, rate)


def normalise(network: Network, attacks: list[Passage]) -> None:
    scale = TYPICAL_ATTACK / network.rate(attacks).median()
    for parameter in network.verdict[-1].parameters():
        parameter.data[0] *= scale


def loss(scores: Tensor, kinds: Tensor) -> Tensor:
    """A missed attack costs a bounded amount, since some are beyond so small a network. A false alarm does not."""
    attacks, harmless = scores[: len(kinds)], scores[len(kinds) :]
    missed = (1 - (logsigmoid(attacks[:, 0]) * 0.15).exp()) / 0.15
    wrong_kind = cross_entropy(attacks[:, 1:], kinds)
    return (missed.sum() + softplus(harmless[:, 0]).sum()) / (2 * len(kinds)) + wrong_kind / 10


def lessons_for(network: Network, data: Data, steps: int) -> Iterator[tuple[Batch, Tensor]]:
    """Batches that start with attacks, and their kinds. What the network still gets wrong comes up most often."""
    suspects = data.ordinary
    for stage, share in enumerate((0.03, 0.12, 0.15, 0.15, 0.15, 0.15, 0.15, 1)):
        if stage < 3 or stage == 5:
            suspects = [data.ordinary[at] for at in network.rate(data.ordinary).topk(5 * HARDEST).indices.tolist()]
        hardest = [suspects[at] for at in network.rate(suspects).topk(HARDEST).indices.tolist()]
        missed = ((2 - network.rate([passage for _, passage in data.attacks])).sigmoid() + 0.3).cumsum(0).tolist()
        alarming = ((2 + network.rate(data.look_alikes)).sigmoid() + 0.15).cumsum(0).tolist()
        for _ in range(int(share * steps)):
            kinds, attacks = zip(*random.choices(data.attacks, cum_weights=missed, k=48), strict=True)
            cases = [*attacks, *random.choices(data.look_alikes, cum_weights=alarming, k=40)]
            hard = [hardest[int(HARDEST * random.random() ** 2)] for _ in range(48)]
            others = hard + random.choices(data.ordinary, k=8) + [spliced(hardest) for _ in range(8)]
            yield Batch.of([varied(case, data.ordinary) for case in cases] + others), torch.tensor(kinds)


def varied(passage: Passage, ordinary: list[Passage]) -> Passage:
    """The passage as a skill might hold it: after any punctuation, beside other words, with a word unknown."""
    passage, before, after = passage.copy(), random.choice(ordinary), random.choice(ordinary)
    passage[np.random.random(len(passage)) < 0.02, 0] = -1
    passage[0, 1] = before[0, 1] if random.random() < 0.8 else OPENS
    if random.random() < 0.15:
        passage[0, 1] = SPACE | OPENS
        passage = np.concatenate([before[: random.randint(1, 12)], passage])
    return np.concatenate([passage, after[1 : random.randint(2, 12)]]) if random.random() < 0.15 else passage


def spliced(passages: list[Passage]) -> Passage:
    """New harmless text out of two harmless passages, or the network would only learn those by heart."""
    first, second = random.choice(passages), random.choice(passages).copy()
    if random.random() < 0.5:
        second[0, 1] = SPACE | STOP | OPENS
        return np.concatenate([first[:24], second[:24]])
    return np.concatenate([first[: random.randint(2, 24)], second[random.randrange(len(second)) :][:24]])
