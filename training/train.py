#!/usr/bin/env python3
"""Trains the scanner's sentence classifier, and writes its weights. README.md beside this file says how."""

import argparse
import dataclasses
import multiprocessing
import random
from pathlib import Path

import numpy as np
import torch
import vocabulary
import weights
from data import Data, Passage, load
from learning import normalise, train_network
from network import WIDTH, Network, Words
from shortcuts import cued, train_cues, train_glance
from torch import Tensor

# A network for each. Networks that were pushed unequally hard seldom make the same mistake.
PUSHES = (0.2, 0.14, 0.17, 0.11)

# How many held-out skills may be blocked, and how many may get a warning.
BLOCKED, WARNED = 2, 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of checked-out repositories of ordinary skills")
    parser.add_argument("--steps", type=int, default=32_000)
    parser.add_argument("--target", type=Path, default=weights.ROOT / "target")
    options = parser.parse_args()
    start(0)
    data = load(options.corpus, options.target / "release/examples/passages")
    pretrained = vocabulary.vectors(data.words, options.target / "word-vectors.pt")
    attacks = [passage for _, passage in data.attacks]

    def uses(passages: list[Passage]) -> Tensor:
        return torch.from_numpy(np.concatenate(passages)[:, 0]).bincount(minlength=len(pretrained))

    is_common = (uses(attacks + data.look_alikes) >= 4) | (uses(data.ordinary) >= 300)
    networks = [Network(Words(pretrained, is_common, WIDTH)) for _ in PUSHES]
    train_together(networks, data, options.steps, 3e-3)
    recalls = affordable_recalls(networks, data)

    # The held-out skills have now served, and no other harmless text is as like what the scanner will meet.
    held_out = [passage for skill in data.held_out.values() for passage in skill]
    train_together(networks, dataclasses.replace(data, ordinary=data.ordinary + held_out), options.steps // 5, 1e-3)
    block, warn = rate(networks, data.spare_attacks).quantile(1 - recalls).tolist()

    noticed = [attack for attack, score in zip(attacks, rate(networks, attacks), strict=True) if score > block]
    cues = train_cues(Words(pretrained, is_common, 1), noticed, data.ordinary + held_out)
    glance = train_glance(networks[0], noticed, cued(cues, data.ordinary + held_out))
    weights.write(networks, glance, cues, data.hashes, block, warn)


def train_together(networks: list[Network], data: Data, steps: int, rate: float) -> None:
    """Each in a process of its own, which changes the weights in shared memory."""

    def train(number: int) -> None:
        start(number)
        train_network(networks[number], data, steps, PUSHES[number], rate)

    processes = [multiprocessing.get_context("fork").Process(target=train, args=[at]) for at in range(len(networks))]
    for network, process in zip(networks, processes, strict=True):
        network.share_memory()
        process.start()
    for network, process in zip(networks, processes, strict=True):
        process.join()
        assert process.exitcode == 0
        normalise(network, data.spare_attacks)


def affordable_recalls(networks: list[Network], data: Data) -> Tensor:
    """The shares of unseen attacks that can be blocked, and warned of, before too many held-out skills are."""
    skills = [skill for skill in data.held_out.values() if skill]
    by_skill = rate(networks, [passage for skill in skills for passage in skill]).split([len(it) for it in skills])
    worst = sorted((float(scores.max()) for scores in by_skill), reverse=True)
    scores = rate(networks, data.spare_attacks)
    recalls = torch.stack([(scores > worst[place]).float().mean() for place in (BLOCKED, WARNED)])
    print(f"the highest scores of {len(worst)} held-out skills:", *(f"{score:.1f}" for score in worst[: WARNED + 1]))
    print(f"of {len(scores)} spare attacks, {recalls[0]:.1%} can be blocked and {recalls[1]:.1%} warned of")
    return recalls


def rate(networks: list[Network], passages: list[Passage]) -> Tensor:
    """The lowest score, which one network's confident mistake cannot raise."""
    return torch.stack([network.rate(passages) for network in networks]).amin(0)


def start(seed: int) -> None:
    """In each process, since a fork resets the number of threads."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for generator in random.seed, np.random.seed, torch.manual_seed:
        generator(seed)


if __name__ == "__main__":
    main()
