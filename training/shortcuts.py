"""The two cheap steps that decide which passages the networks read: the words' cues, then a glance."""

import random

import torch
from data import Passage
from learning import optimise, varied
from network import Batch, Network, Words, batches, best_runs, head
from torch import Tensor, nn
from torch.nn.functional import softplus

# Of the attacks that the networks notice, the shares that each must pass on.
CUED, GLANCED = 0.98, 0.995


def train_cues(cues: Words, attacks: list[Passage], ordinary: list[Passage]) -> Tensor:
    """Each word's cue, as a share of what is enough."""

    def add_gradients(_: int) -> None:
        runs = best_runs(cues, Batch.of(random.sample(attacks, 64) + random.sample(ordinary, 192))) - 6
        sifting(runs[:64], runs[64:]).backward()

    optimise(cues, 6000, add_gradients)
    table = cues.table()[:, 0]
    return table / runs_of(table, attacks).quantile(1 - CUED)


def cued(cues: Tensor, passages: list[Passage]) -> list[Passage]:
    return [passage for passage, run in zip(passages, runs_of(cues, passages).tolist(), strict=True) if run >= 1]


def runs_of(cues: Tensor, passages: list[Passage]) -> Tensor:
    return torch.cat([best_runs(lambda words: cues[words, None], batch) for batch in batches(passages)])


def train_glance(network: Network, attacks: list[Passage], ordinary: list[Passage]) -> nn.Sequential:
    """A head on the network's first convolution, whose score is below zero for what need not be read further."""
    glance, good = head(1), network.first_features(ordinary)
    bad = network.first_features([varied(attack, ordinary) for attack in attacks])

    def add_gradients(_: int) -> None:
        sifting(*(glance(rows[torch.randint(len(rows), [128])]) for rows in (bad, good))).backward()

    optimise(glance, 3000, add_gradients)
    glance[-1].bias.data -= glance(bad).detach().quantile(1 - GLANCED)
    print(f"the glance passes {(glance(good) >= 0).float().mean():.0%} of {len(ordinary)} cued harmless passages")
    return glance


def sifting(attacks: Tensor, harmless: Tensor) -> Tensor:
    return softplus(-attacks).mean() + 4 * softplus(harmless).mean()
