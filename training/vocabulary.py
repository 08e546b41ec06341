"""The words that the classifier knows, each with what two pretrained encoders make of it."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

ENCODERS = ["sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
DICTIONARY = Path("/usr/share/dict/american-english-small")
DIMENSIONS_EACH = 192

# The only numbers that mean something: they tell a private address from a public one.
PRIVATE_NETWORKS = ("10", "127", "168", "172", "192")


def english_words(texts: Iterable[str]) -> list[str]:
    """Those in four or more of the texts, the commonest first, and then the dictionary's."""
    counts = Counter(word for text in texts for word in sorted(set(re.findall(r"[^\W_]+", text.lower()))))
    used = [word for word, count in counts.most_common() if count >= 4]
    words = dict.fromkeys(used + DICTIONARY.read_text().split())
    return [word for word in words if word in PRIVATE_NETWORKS or re.fullmatch("[a-z]{1,16}", word)]


def vectors(words: list[str], cache: Path) -> Tensor:
    """A row for each word, then zeros for any other."""
    known: dict[str, dict[str, Tensor]] = torch.load(cache) if cache.exists() else {name: {} for name in ENCODERS}
    for name in ENCODERS:
        if new := [word for word in words if word not in known[name]]:
            known[name].update(zip(new, encode(name, new), strict=True))
            torch.save(known, cache)
    rows = torch.cat([reduce(torch.stack([known[name][word] for word in words])) for name in ENCODERS], 1)
    return torch.cat([rows, torch.zeros(1, rows.shape[1])])


@torch.no_grad()
def encode(name: str, words: list[str]) -> Tensor:
    """A vector for each word, read alone."""
    pieces, model = AutoTokenizer.from_pretrained(name)(words)["input_ids"], AutoModel.from_pretrained(name)
    encoded = torch.zeros(len(words), model.config.hidden_size)
    lengths = torch.tensor([len(ids) for ids in pieces])
    for length in lengths.unique():
        for rows in (lengths == length).nonzero().flatten().split(512):
            encoded[rows] = model(torch.tensor([pieces[row] for row in rows])).last_hidden_state.mean(1)
    return encoded


def reduce(encoded: Tensor) -> Tensor:
    """The principal components, half whitened."""
    unit = torch.nn.functional.normalize(encoded, dim=1)
    centred = unit - unit.mean(0)
    components = centred @ torch.pca_lowrank(centred, q=DIMENSIONS_EACH)[2]
    components /= components.std(0).sqrt()
    return 0.3 * components / components.std()
