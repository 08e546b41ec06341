#!/usr/bin/env python3
"""Trains the scanner's sentence classifier, and writes its weights. README.md beside this file says how."""

import argparse
import random
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
import vocabulary
import weights
from data import Data, Passage, load
from network import WIDTH, Batch, Network, Words, batches, best_runs
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

ATTACKS_A_STEP = 32
HARDEST = 12_000

# How many held-out skills may be blocked, and how many may get a warning.
BLOCKED, WARNED = 2, 14

# Of the attacks that the network notices, the shares that the cues and then the glance must pass on.
CUED, GLANCED = 0.95, 0.99

# Gaps, as core/src/scan/words.rs marks them.
SPACE, STOP, OPENS = 1, 1 << 9, 1 << 11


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


def optimise(module: nn.Module, steps: int, add_gradients: Callable[[int], None]) -> None:
    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        optimiser.zero_grad()
        add_gradients(step)
        nn.utils.clip_grad_norm_(module.parameters(), 1)
        optimiser.step()
        schedule.step()


def loss(scores: Tensor, kinds: Tensor) -> Tensor:
    """A missed attack costs a bounded amount, since some are beyond so small a network. A false alarm does not."""
    attacks, harmless = scores[: len(kinds)], scores[len(kinds) :]
    missed = (1 - attacks[:, 0].sigmoid().clamp(min=1e-6) ** 0.3) / 0.3
    return (missed.sum() + softplus(harmless[:, 0]).sum()) / (2 * len(kinds)) + cross_entropy(
        attacks[:, 1:], kinds
    ) / 10


def train_network(network: Network, data: Data, steps: int) -> None:
    hardest = random.sample(data.ordinary, HARDEST)

    def add_gradients(step: int) -> None:
        if step in (steps // 16, steps // 4, steps // 2, steps * 3 // 4):
            hardest[:] = [data.ordinary[at] for at in network.rate(data.ordinary).topk(HARDEST).indices]
        kinds, attacks = zip(*random.sample(data.attacks, ATTACKS_A_STEP), strict=True)
        cases = [varied(case, data.ordinary) for case in [*attacks, *random.sample(data.look_alikes, 32)]]
        hard = [hardest[int(HARDEST * random.random() ** 2)] for _ in range(32)]
        batch = Batch.of(cases + hard + random.sample(data.ordinary, 8) + [spliced(hardest) for _ in range(16)])
        values = network.embed(batch)
        values.retain_grad()
        loss(network(batch, values), torch.tensor(kinds)).backward(retain_graph=True)

        # Learning again with each passage pushed the worst way keeps the network from leaning on stray words.
        assert values.grad is not None
        sizes = torch.segment_reduce(values.grad.square().sum(1), "sum", lengths=batch.lengths).sqrt() + 1e-12
        push = 0.25 * values.detach().norm(dim=1).mean() * values.grad / sizes[batch.passage_of_word, None]
        loss(network(batch, values + push), torch.tensor(kinds)).backward()

    optimise(network, steps, add_gradients)


def sifting(attacks: Tensor, harmless: Tensor) -> Tensor:
    """The loss of a step that only decides what is read further."""
    return softplus(-attacks).mean() + 4 * softplus(harmless).mean()


def train_cues(cues: Words, attacks: list[Passage], ordinary: list[Passage]) -> Tensor:
    """Each word's cue, as a share of what is enough."""

    def add_gradients(_: int) -> None:
        runs = best_runs(cues, Batch.of(random.sample(attacks, 64) + random.sample(ordinary, 192))) - 6
        sifting(runs[:64], runs[64:]).backward()

    optimise(cues, 4000, add_gradients)
    return cues.table()[:, 0] / best_runs(cues.eval(), Batch.of(attacks)).detach().quantile(1 - CUED)


def cued(cues: Tensor, passages: list[Passage]) -> list[Passage]:
    runs = (float(run) for batch in batches(passages) for run in best_runs(lambda words: cues[words, None], batch))
    return [passage for passage, run in zip(passages, runs, strict=True) if run >= 1]


def train_glance(network: Network, attacks: list[Passage], ordinary: list[Passage]) -> None:
    """Leaves its score below zero for what need not be read further."""
    bad, good = network.first_features(attacks), network.first_features(ordinary)

    def add_gradients(_: int) -> None:
        sifting(*(network.glance(rows[torch.randint(len(rows), [128])]) for rows in (bad, good))).backward()

    optimise(network.glance, 3000, add_gradients)
    network.glance[-1].bias.data -= network.glance(bad).detach().quantile(1 - GLANCED)
    print(f"the glance passes {(network.glance(good) >= 0).float().mean():.0%} of what the cues do")


def thresholds(network: Network, cues: Tensor, held_out: Iterable[list[Passage]]) -> tuple[float, float]:
    read = [passages for skill in held_out if (passages := cued(cues, skill))]
    worst = sorted((float(network.rate(passages).max()) for passages in read), reverse=True)
    print("the highest scores of held-out skills:", *(f"{score:.1f}" for score in worst[: WARNED + 1]))
    return worst[BLOCKED] + 0.05, worst[WARNED] + 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of checked-out repositories of ordinary skills")
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--target", type=Path, default=weights.ROOT / "target")
    options = parser.parse_args()
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(0)
    torch.set_num_threads(1)

    data = load(options.corpus, options.target / "release/examples/passages")
    pretrained = vocabulary.vectors(data.words, options.target / "word-vectors.pt")
    attacks = [passage for _, passage in data.attacks]

    def uses(passages: list[Passage]) -> Tensor:
        return torch.from_numpy(np.concatenate(passages)[:, 0]).bincount(minlength=len(pretrained))

    is_common = (uses(attacks + data.look_alikes) >= 15) | (uses(data.ordinary) >= 300)
    network = Network(Words(pretrained, is_common, WIDTH))
    train_network(network, data, options.steps)
    torch.save(network.state_dict(), options.target / "network.pt")
    noticed = [attack for attack, score in zip(attacks, network.rate(attacks), strict=True) if score > 2]
    cues = train_cues(Words(pretrained, is_common, 1), noticed, data.ordinary)
    train_glance(network, [varied(attack, data.ordinary) for attack in noticed], cued(cues, data.ordinary))
    weights.write(network, cues, data.hashes, *thresholds(network, cues, data.held_out.values()))


if __name__ == "__main__":
    main()
