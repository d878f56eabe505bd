"""Times the likely plans of `cuda/auto` at random problems, for fit_costs.py.

    python benchmarks/time_plans.py [FILE] [--rounds N]

It needs an NVIDIA GPU. Operands come from memory, and a small kernel runs between two calls. FILE
gets a line for the device and one for each problem. Compiling takes most of the few minutes.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import NamedTuple

import cupy
import ml_dtypes  # noqa: F401  (It tells NumPy of bfloat16.)
import numpy as np
from card import first_gpu
from pytest_gpumm.kernels.cuda import auto
from pytest_gpumm.kernels.cuda.planning.plan import Launches, Plan, ranked
from pytest_gpumm.kernels.cuda.planning.problem import Problem, cdiv, round_up
from pytest_gpumm.kernels.cuda.runtime.driver import Entry, Gpu, current_gpu
from pytest_gpumm.kernels.cuda.vendor.rotation import Rotation

from pytest_gpumm.compilers import nvrtc
from pytest_gpumm.compilers.binary import Binary

TIMES = Path(__file__).with_name("plan_times.jsonl")
ROUNDS = 96  # Of about twenty problems each.
MOST_TERMS = 2**37  # With more, the card's heat decides among the quickest plans.
COMPILED, TIMED = 6, 24  # The first plans of a problem, and those that others have had compiled.
LIKELY = 1.25  # Times the least estimate.
ALIKE = 0.04  # How much later a plan comes for each better one of its kind.
COPIES, TURNS = 64, 3


class Model(NamedTuple):
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int
    gated: bool = True

    def weights(self, random: Random) -> tuple[int, int]:
        """n and k of one of its layers, which a wide model may have shared among several GPUs."""
        hidden, mlp, heads, kv_heads, head, vocabulary, gated = self
        ways = [n for n in (2, 4, 8) if hidden >= 2048 and heads % n == mlp % (16 * n) == 0]
        gpus = random.choice([1, 1, 1, *ways])
        layers = [
            ((heads // gpus + 2 * cdiv(kv_heads, gpus)) * head, hidden),
            (hidden, heads // gpus * head),
            (mlp // gpus, hidden),
            ((1 + gated) * mlp // gpus, hidden),
            (hidden, mlp // gpus),
        ]
        return random.choice([*layers * 3, (vocabulary // gpus, hidden)])


MODELS = {
    "BERT-large": Model(1024, 4096, 16, 16, 64, 30522, gated=False),
    "DeepSeek-V2-Lite, an expert": Model(2048, 1408, 16, 16, 128, 102400),
    "DeepSeek-V3, an expert": Model(7168, 2048, 128, 4, 128, 129280),
    "Gemma-2-2B": Model(2304, 9216, 8, 4, 256, 256000),
    "Gemma-2-9B": Model(3584, 14336, 16, 8, 256, 256000),
    "GPT-2": Model(768, 3072, 12, 12, 64, 50257, gated=False),
    "GPT-2-large": Model(1280, 5120, 20, 20, 64, 50257, gated=False),
    "GPT-2-xl": Model(1600, 6400, 25, 25, 64, 50257, gated=False),
    "Llama-2-7B": Model(4096, 11008, 32, 32, 128, 32000),
    "Llama-2-13B": Model(5120, 13824, 40, 40, 128, 32000),
    "Llama-3-8B": Model(4096, 14336, 32, 8, 128, 128256),
    "Llama-3-70B": Model(8192, 28672, 64, 8, 128, 128256),
    "Llama-3.2-1B": Model(2048, 8192, 32, 8, 64, 128256),
    "Llama-3.2-3B": Model(3072, 8192, 24, 8, 128, 128256),
    "MiniLM": Model(384, 1536, 12, 12, 32, 30522, gated=False),
    "Mistral-Nemo": Model(5120, 14336, 32, 8, 128, 131072),
    "Qwen2.5-0.5B": Model(896, 4864, 14, 2, 64, 151936),
    "Qwen2.5-1.5B": Model(1536, 8960, 12, 2, 128, 151936),
    "Qwen2.5-7B": Model(3584, 18944, 28, 4, 128, 152064),
    "Qwen2.5-32B": Model(5120, 27648, 40, 8, 128, 152064),
    "Qwen3-0.6B": Model(1024, 3072, 16, 8, 128, 151936),
    "Qwen3-4B": Model(2560, 9728, 32, 8, 128, 151936),
}


class Case(NamedTuple):
    m: int
    n: int
    k: int
    dtype: str
    layout: str

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(self.m, self.k), (self.k, self.n), (self.m, self.n)]

    def problem(self) -> Problem:
        dtype, outlines = np.dtype(self.dtype), []
        for (rows, columns), letter in zip(self.shapes, self.layout + "n", strict=True):
            strides = (columns, 1) if letter == "n" else (1, rows)
            outlines.append(((rows, columns), tuple(s * dtype.itemsize for s in strides), dtype, 0))
        return Problem.of(*outlines)

    def plans(self, gpu: Gpu) -> list[Launches]:
        return ranked(auto.plans, gpu, self.problem())

    def rotation(self) -> Rotation:
        dtype = np.dtype(self.dtype)
        sizes = [(dtype, rows * columns * dtype.itemsize) for rows, columns in self.shapes]
        return Rotation(sizes, COPIES)


def cases(rounds: int = ROUNDS, seed: int = 0) -> Iterator[Case]:
    """Mostly the layers of models. The others have any sizes, aligned or not."""
    random = Random(seed)

    def layer(dtype: str, layout: str) -> Case:
        rows = round(2 ** random.uniform(3, 13))
        tokens = random.choice((2 ** random.randint(0, 13), rows, round_up(rows, 32)))
        return Case(tokens, *random.choice([*MODELS.values()]).weights(random), dtype, layout)

    def other(dtype: str, multiple: int) -> Case:
        m, n, k = (round_up(round(2 ** random.uniform(3, top)), multiple) for top in (15, 13, 15))
        return Case(m, n, k, dtype, random.choice(("nn", "nn", "nt", "tn")))

    def ragged() -> Case:
        """Middling, and with rows that TMA can read but that do not fill their cache lines."""
        multiple = random.choice((8, 8, 16, 32))
        m, n, k = (round_up(round(2 ** random.uniform(7.5, 12.3)), multiple) for _ in range(3))
        return Case(m, n, k, "bfloat16", random.choice(("nt", "nt", "nn")))

    def deep(layout: str) -> Case:
        """One wave of small tiles with a long k, where L2 is the limit and plans differ most."""
        m, elements = 2 ** random.uniform(7, 11.5), 2 ** random.uniform(18.5, 21)
        n, k = elements / m, 2 ** random.uniform(10.5, 14)
        sizes = round_up(round(n), 64), round_up(round(k), random.choice((16, 64, 64)))
        return Case(round(m), *sizes, "bfloat16", layout)

    def shallow() -> Case:
        """The second half of a low-rank adapter."""
        return layer("bfloat16", "nt")._replace(k=2 ** random.randint(3, 7))

    def wide(layout: str) -> Case:
        """Several waves with a short k, where writing C takes as long as summing it."""
        n, _ = random.choice([*MODELS.values()]).weights(random)
        m, k = 2 ** random.uniform(21.5, 24.5) / n, 2 ** random.uniform(6, 10.5)
        return Case(round(m), n, round_up(round(k), 64), "bfloat16", layout)

    def small(dtype: str, most_terms: int) -> Case:
        """Too few tiles to fill a GPU, where latency decides."""
        multiple, tops = random.choice((1, 4, 8, 8, 16)), (256, 256, most_terms)
        m, n, k = (round_up(round(12 * (top / 12) ** random.random()), multiple) for top in tops)
        return Case(m, n, k, dtype, random.choice(("nn", "nt")))

    def serving(dtype: str, layout: str, fewest: int, most: int) -> Case:
        """A layer with so many tokens."""
        return layer(dtype, layout)._replace(m=round(fewest * (most / fewest) ** random.random()))

    for turn in range(rounds):
        drawn = [
            *(layer("bfloat16", layout) for layout in ("nt", "nt", "nt", "nt", "nn", "nn")),
            *(layer("float32", layout) for layout in ("nt", "nn")),
            ragged(),
            ragged(),
            other("bfloat16", random.choice((8, 32, 32))),
            other("float32", random.choice((8, 32, 32))),
            other("bfloat16" if turn % 3 else "float32", 1),
            deep("nt"),
            deep("nt" if turn % 3 else "nn"),
            shallow() if turn % 2 else deep("nt"),
            wide("nt" if turn % 3 else "nn"),
            serving("bfloat16" if turn % 2 else "float32", "nt", 1, 4),
            serving("bfloat16", "nt" if turn % 3 else "nn", 2, 32),
            serving("bfloat16", "nt" if turn % 3 else "nn", 64, 512),
        ]
        yield from (case for case in drawn if case.m * case.n * case.k <= MOST_TERMS)
    for turn in range(rounds):
        yield small("float32" if turn % 2 else "bfloat16", 256)
        yield small("float32" if turn % 3 else "bfloat16", 16384)


def likely_plans(gpu: Gpu, case: Case) -> list[Plan]:
    """The chosen one first. A fit learns little from many that differ only in their width."""
    plans = case.plans(gpu)
    least, ranks, seen = plans[0].microseconds, {}, Counter[object]()
    for plan in plans:
        if plan.microseconds <= LIKELY * least + 1:
            kind: object = tuple(plan.name.split()[:2])
            if isinstance(plan, Plan):
                kind = (type(plan), plan.piece[::2], plan.cluster, plan.slices.count > 1)
            ranks[plan] = plan.microseconds / least + ALIKE * seen[kind]
            seen[kind] += 1
    return sorted(ranks, key=ranks.__getitem__)


def build(entry: Entry, gpu: Gpu) -> Binary:
    """It stays in the cache on disk, for the process that loads it."""
    arch = entry.arch or f"sm_{gpu.capability}"
    return nvrtc.compile_cubin(entry.source, entry.name, arch, entry.macros)


def times(rotation: Rotation, plans: list[Plan]) -> dict[str, float]:
    """Microseconds, as `--gpu-cache=rotate` reports them."""
    workspace = cupy.cuda.alloc(max(plan.workspace for plan in plans))

    def call(plan: Plan, addresses: tuple[int, ...]) -> None:
        for launch in plan.launches(addresses, workspace.ptr):
            launch.again(rotation.stream.ptr)

    for plan in plans:
        for entry in plan.entries:
            entry.load()
    taken = rotation.in_turns([rotation.capture(partial(call, plan)) for plan in plans], TURNS)
    return {plan.name: round(time - spacer(), 2) for plan, time in zip(plans, taken, strict=True)}


@cache
def spacer() -> float:
    """Microseconds for the small kernel between two calls."""
    rotation = Rotation([(np.dtype(np.float32), 4)])
    return rotation.in_turns([rotation.capture(lambda addresses: None)], TURNS)[0]


def main(cases: Callable[[int], Iterator[Case]], path: Path, rounds: int) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, default=path)
    parser.add_argument("--rounds", type=int, default=rounds, help="of ten to twenty problems each")
    arguments = parser.parse_args()
    name, gpu = first_gpu().model, current_gpu()
    print(name)

    drawn = [*cases(arguments.rounds)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        likely = dict(zip(drawn, pool.map(partial(likely_plans, gpu), drawn), strict=True))
        entries = {plan.entry for plans in likely.values() for plan in plans[:COMPILED]}
        list(pool.map(partial(build, gpu=gpu), entries))
    with arguments.file.open("w", buffering=1) as file:
        print(json.dumps({"device": name, "gpu": gpu}), file=file)
        for case, plans in likely.items():
            compiled = [plan for plan in plans if plan.entry in entries][:TIMED]
            timed = times(case.rotation(), compiled)
            print(json.dumps({"case": case, "microseconds": timed}), file=file)


if __name__ == "__main__":
    main(cases, TIMES, ROUNDS)
