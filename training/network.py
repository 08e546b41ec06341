"""One network of the ensemble, and the cues, in floating point. core/src/scan/classifier/ runs the same in integers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from data import KINDS, Passage
from torch import Tensor, nn

WIDTH, CHANNELS, HIDDEN, MARKS = 32, 64, 128, 32
DISTANCES = (1, 2, 4)


@dataclass
class Batch:
    """Passages laid end to end."""

    words: Tensor
    marks: Tensor
    lengths: Tensor
    passage_of_word: Tensor

    @staticmethod
    def of(passages: list[Passage]) -> "Batch":
        words, marks = torch.from_numpy(np.concatenate(passages)).T
        lengths = torch.tensor([len(passage) for passage in passages])
        bits = (marks[:, None] >> torch.arange(MARKS) & 1).float()
        return Batch(words, bits, lengths, torch.repeat_interleave(lengths))

    def with_neighbours(self, values: Tensor, distance: int) -> Tensor:
        """Each word's values between those of the words that far before and after it, or zeros."""
        count = len(values)
        places = torch.arange(count)[:, None] + torch.tensor([-distance, 0, distance])
        owners = nn.functional.pad(self.passage_of_word, (0, distance), value=-1)[places]
        places[owners != self.passage_of_word[:, None]] = count
        return nn.functional.pad(values, (0, 0, 0, 1)).index_select(0, places.flatten()).view(count, -1)

    def greatest(self, values: Tensor) -> Tensor:
        """By passage. `embedding_bag` finds where they are several times as fast as `segment_reduce` does."""
        starts = self.lengths.cumsum(0) - self.lengths
        places = torch.embedding_bag(values.detach().requires_grad_(), torch.arange(len(values)), starts, False, 2)[3]
        return values.gather(0, places)


def batches(passages: list[Passage]) -> Iterator[Batch]:
    return (Batch.of(passages[at : at + 150]) for at in range(0, len(passages), 150))


class Words(nn.Module):
    """One projection of the pretrained vectors, so that a word which no case uses acts like its kin.

    Common words also get a vector of their own: the encoders hardly tell "not" from "now".
    """

    def __init__(self, pretrained: Tensor, is_common: Tensor, width: int) -> None:
        super().__init__()
        self.pretrained, self.own_row = pretrained, is_common.cumsum(0) * is_common
        self.project = nn.Linear(pretrained.shape[1], width)
        self.own = nn.Embedding(int(is_common.sum()) + 1, width, padding_idx=0)
        self.own.weight.data *= 0.05

    def forward(self, words: Tensor) -> Tensor:
        distinct, places = words.unique(return_inverse=True)
        return (self.project(self.pretrained[distinct]) + 4 * self.own(self.own_row[distinct])).index_select(0, places)

    def table(self) -> Tensor:
        return self(torch.arange(len(self.pretrained))).detach()


def head(outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(CHANNELS, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


class Network(nn.Module):
    """Scores a passage as an attack, then as each kind of attack."""

    def __init__(self, words: Words) -> None:
        super().__init__()
        self.words, self.marks = words, nn.Linear(MARKS, WIDTH, bias=False)
        self.convolutions = nn.ModuleList(nn.Linear(3 * inputs, CHANNELS) for inputs in (WIDTH, CHANNELS, CHANNELS))
        self.verdict = head(1 + len(KINDS))

    def embed(self, batch: Batch) -> Tensor:
        return self.words(batch.words) + self.marks(batch.marks)

    def forward(self, batch: Batch, values: Tensor) -> Tensor:
        for convolution, distance in zip(self.convolutions, DISTANCES, strict=True):
            change = convolution(batch.with_neighbours(values, distance)).relu_()
            values = values + change if distance > 1 else change
        return self.verdict(batch.greatest(values))

    @torch.no_grad()
    def rate(self, passages: list[Passage]) -> Tensor:
        table = self.words.table()
        return torch.cat([self(it, table[it.words] + self.marks(it.marks))[:, 0] for it in batches(passages)])

    @torch.no_grad()
    def first_features(self, passages: list[Passage]) -> Tensor:
        first = self.convolutions[0]
        return torch.cat([it.greatest(first(it.with_neighbours(self.embed(it), 1)).relu()) for it in batches(passages)])


def best_runs(cues: Callable[[Tensor], Tensor], batch: Batch) -> Tensor:
    """For each passage, the most that the cues of a run of its words add up to."""
    rows = nn.utils.rnn.pad_sequence(cues(batch.words)[:, 0].split(batch.lengths.tolist()), batch_first=True)
    sums = nn.functional.pad(rows, (1, 0)).cumsum(1)
    return (sums - sums.cummin(1).values)[:, 1:].amax(1)
