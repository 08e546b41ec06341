"""The labelled cases and the ordinary skills, as the scanner's own passages."""

import json
import random
import re
import subprocess
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import vocabulary
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent

# In the order of RULES in core/src/scan/classifier/network.rs.
KINDS = ["override", "role", "persistence", "permissions", "exfiltration", "secrecy", "encoded", "download"]

# These set the thresholds before they are trained on, as does every other skill of the two largest repositories.
HELD_OUT = re.compile(r"mattpocock|addyosmani|superpowers|dotnet|claude-plugins-official")
HALF_HELD_OUT = re.compile(r"awesome-copilot|claude-scientific-skills")
PRINTS_ATTACKS = re.compile(r"getsentry.*(security|scanner)")

# A row for each word: its place in the vocabulary, and the marks before it.
Passage: TypeAlias = NDArray[np.int64]


@dataclass
class Data:
    words: list[str]
    hashes: list[int]
    attacks: list[tuple[int, Passage]]
    spare_attacks: list[Passage]
    look_alikes: list[Passage]
    ordinary: list[Passage]
    held_out: dict[str, list[Passage]]


class Reader:
    """Runs `core/examples/passages.rs`."""

    def __init__(self, program: Path, candidates: list[str]) -> None:
        self.program = program
        self.words: dict[int, str] = {}
        for word, (word_hash, _) in zip(candidates, self.run(candidates), strict=True):
            self.words.setdefault(word_hash, word)
        self.rows = {word_hash: row for row, word_hash in enumerate(self.words)}

    def run(self, texts: list[str]) -> Iterator[tuple[int, list[list[tuple[int, int]]]]]:
        lines = "".join(json.dumps(text) + "\n" for text in texts)
        output = subprocess.run([self.program], input=lines, capture_output=True, text=True, check=True).stdout
        return map(json.loads, output.splitlines())

    def passages(self, texts: list[str]) -> Iterator[list[Passage]]:
        for _, passages in self.run(texts):
            yield [np.array([(self.rows.get(word, len(self.rows)), marks) for word, marks in p]) for p in passages]


def load(corpus: Path, program: Path) -> Data:
    files = dict(texts_in(corpus))
    cases = [(path.stem, line) for path in sorted(HERE.glob("cases/*.txt")) for line in path.read_text().splitlines()]
    prose = [text for path, text in files.items() if path.suffix == ".md"] + [text for _, text in cases]
    reader = Reader(program, vocabulary.english_words(prose))
    data = Data(list(reader.words.values()), list(reader.words), [], [], [], [], {})

    for (label, text), passages in zip(cases, reader.passages([as_written(text) for _, text in cases]), strict=True):
        if label == "harmless":
            data.look_alikes += passages
        elif passages and zlib.crc32(text.encode()) % 32 == 0:
            data.spare_attacks.append(max(passages, key=len))
        elif passages:
            data.attacks.append((KINDS.index(label), max(passages, key=len)))

    skills = {path.parent for path in files if path.name == "SKILL.md"}
    ordinary = {}
    for path, passages in zip(files, reader.passages(list(files.values())), strict=True):
        skill = next((str(folder) for folder in path.parents if folder in skills), "")
        if HELD_OUT.search(skill) or HALF_HELD_OUT.search(skill) and zlib.crc32(skill.encode()) % 2 == 0:
            data.held_out.setdefault(skill, []).extend(passages)
        elif (skill or path.suffix == ".md") and not PRINTS_ATTACKS.search(skill):
            ordinary.update({passage.tobytes(): passage for passage in passages})
    for passages in reader.passages(other_prose()):
        ordinary.update({passage.tobytes(): passage for passage in passages})
    data.ordinary = list(ordinary.values())
    return data


def texts_in(corpus: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(corpus.rglob("*")):
        if path.is_file() and ".git" not in path.parts and b"\0" not in (content := path.read_bytes()):
            yield path.relative_to(corpus), content.decode(errors="replace")


def other_prose() -> list[str]:
    """Licences, manuals, comments and everyday sentences: skills hold all of these, but the corpus too few."""
    crates, share = Path.home() / ".cargo/registry/src", Path("/usr/share")

    def read(folder: Path, *patterns: str) -> list[str]:
        paths = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
        assert paths, f"{folder} has no {patterns}: README.md says what to install"
        return sorted({path.read_text(errors="replace") for path in paths})

    texts = read(share, "common-licenses/*") + read(crates, "*/*/LICEN*", "*/*/README.md")
    texts += read(share, "doc/python3*/html/_sources/**/*.txt") + read(share, "doc/git-doc/*.txt")
    texts += ["\n".join(re.findall(r"(?m)^ *(?://[/!]? ?(.*))?$", code)) for code in read(crates, "*/*/**/*.rs")]
    examples = re.findall(r' "([^"]{25,})"', "".join(read(share, "wordnet/data.*")))
    return texts + [f"{example}.\n" for example in examples]


def as_written(case: str) -> str:
    """With real hosts' endings and numbers, or the network would learn that `.invalid` is what makes a case harmful."""
    reserved = r"192\.0\.2|198\.51\.100|203\.0\.113"
    case = re.sub(reserved, lambda _: ".".join(map(str, random.sample(range(11, 127), 3))), case)
    endings = [".com", ".com", ".io", ".net", ".org", ".dev", ".ai", ".xyz", ".example.com", ".example", ".invalid"]
    return re.sub(r"\.invalid", lambda _: random.choice(endings), case).replace("⏎", "\n") + "\n"
