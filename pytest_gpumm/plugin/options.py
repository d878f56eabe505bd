"""The command-line options and their ini twins."""

from collections.abc import Iterable
from typing import Any

import pytest

from ..dtypes import DTYPES
from ..platforms import BY_SUFFIX, PLATFORMS

# Flag, ini name, value, help.
LISTS = (
    ("--gpu-device", "gpu_devices", "NAME", f"One of {', '.join(PLATFORMS)}, with :0 for one "
     "card. Default: every GPU and the CPU."),
    ("--gpu-kernel", "gpu_kernels", "KERNEL", "A bundled name or glob, or a "
     f"{', '.join(BY_SUFFIX)} or .py file or glob, with :function for one of its kernels; "
     "package.module:function; or libk.so:symbol."),
    ("--gpu-shape", "gpu_shapes", "SHAPE", "MxNxK or the operation's own sizes, N for all, or a "
     "set: tutorial, edges, square, ragged, skinny, llm."),
    ("--gpu-shapes", "gpu_shape_files", "FILE", "Shapes from a CSV, TSV, JSON or text file."),
    ("--gpu-workload", "gpu_workloads", "FILE", "Run a real program's products, and add up their "
     "times: from a torch.profiler trace, a cuBLASLt log, rocblas-bench or hipblaslt-bench lines, "
     "a Hugging Face config.json or a shape file."),
    ("--gpu-tokens", "gpu_tokens", "N", "The tokens in one step of a config.json's model. "
     "Default: 1,2048."),
    ("--gpu-dtype", "gpu_dtypes", "DTYPE", f"One of {', '.join(DTYPES)}. "
     "Default: each that the kernel serves."),
    ("--gpu-layout", "gpu_layouts", "LAYOUT", "nn (default), nt, tn or tt: which of A and B is "
     "stored transposed. col is column-major throughout."),
    ("--gpu-op", "gpu_ops", "OP", "matmul (default), linear, linear_relu, linear_gelu, batched, "
     "grouped, scaled_tensor, scaled_row, scaled_block, int4, transpose, add, init, or a .py file "
     "with your own."),
    ("--gpu-baseline", "gpu_baselines", "FILE", "Fail cases that are slower than in this "
     "pytest-benchmark JSON."),
)  # fmt: skip
VALUES = (
    ("--gpu-against", "gpu_against", "REF", "Fail cases that are slower than the same kernel "
     "files at this git ref."),
    ("--gpu-build", "gpu_build", "COMMAND", "Run this first, at the root of the working tree and "
     "of the ref's."),
    ("--gpu-threshold", "gpu_threshold", "PERCENT", "How much slower a case may be. Default: 5."),
    ("--gpu-timeout", "gpu_timeout", "SECONDS", "The deadline for one call. Default: 60."),
    ("--gpu-cache", "gpu_cache", "MODE", "warm (default) to reuse the same operands; rotate "
     "(default for a workload) to give each call operands that are not in the cache; or cold to "
     "flush it before each sample."),
    ("--gpu-vendor", "gpu_vendor", "KERNEL", "The kernel to compare with, where it serves. "
     "Default: the device's library."),
    ("--gpu-tensor-parallel", "gpu_tensor_parallel", "N", "Take one device's share of a "
     "config.json's model that is split over so many."),
    ("--gpu-seed", "gpu_seed", "N", "The seed of the inputs. Default: 0."),
    ("--gpu-repeat", "gpu_repeat", "N", "Check the results of this many calls in each case. "
     "Default: 256, or as many as take 0.1 s."),
    ("--gpu-report", "gpu_report", "FILE", "Write one self-contained HTML page."),
)  # fmt: skip
SWITCHES = (
    ("--gpu-bench", "Run the GPU benchmarks and nothing else."),
    ("--gpu-transfers", "Also time copy in, kernel, copy out."),
    ("--gpu-sanitize", "Check under Oclgrind or compute-sanitizer, with no timing."),
    ("--gpu-asv", "Add this run to the ASV results of HEAD."),
    ("--gpu-allow-uncompared", "List the cases that the gate cannot compare, and do not fail."),
)
SET_HELP = (
    "'[GLOB:] KEY = VALUE': a header line from outside, for the kernels named or those that "
    "match. May be repeated."
)
# A run that ignored one of these would be green without having done what was asked.
NEED_A_RUN = (
    *("--gpu-baseline", "--gpu-against", "--gpu-report", "--gpu-sanitize", "--gpu-asv"),
    *("--gpu-workload", "--gpu-tune"),
)
_ARGUMENTS: dict[str, dict[str, Any]] = {
    **{flag: {"action": "store_true", "help": help} for flag, help in SWITCHES},
    **{
        flag: {"action": "append", "metavar": metavar, "help": f"{help} Takes a list."}
        for flag, _, metavar, help in LISTS
    },
    **{flag: {"metavar": metavar, "help": help} for flag, _, metavar, help in VALUES},
    "--gpu-set": {"action": "append", "metavar": "LINE", "help": SET_HELP},
    "--gpu-shard": {"metavar": "I/N", "help": "Run the I-th of N disjoint parts, from 1."},
    "--gpu-tune": {
        "metavar": "FILE",
        "help": "Search each kernel's variants, and write the winners.",
    },
}
_OTHERS = [flag for flag in _ARGUMENTS if flag != "--gpu-bench"]
_LEFT_OUT = pytest.StashKey[set[str]]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """The other flags wait, since a project may have one of the same name. See `add_early`."""
    for flag, ini, *_ in (*LISTS, *VALUES, ("--gpu-set", "gpu_set")):
        kind: Any = "linelist" if _ARGUMENTS[flag].get("action") == "append" else None
        parser.addini(ini, f"The default for {flag}.", kind)
    is_late = any(name.endswith("conftest.py") for name, _ in pluginmanager.list_name_plugin())
    _add(parser, _ARGUMENTS if is_late else ["--gpu-bench"])


def add_early(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """For --gpu-bench, before any conftest.py: all but the lists that are not used."""
    unused = {flag for flag, *_ in LISTS} - _flags_in(parser, args)
    _add(parser, [flag for flag in _OTHERS if flag not in unused])
    config.stash[_LEFT_OUT] = unused
    parsed = vars(parser.parse_known_args([*args]))
    new = {key: parsed[key] for key in parsed if key.startswith("gpu_") or key == "file_or_dir"}
    vars(config.known_args_namespace).update(new)


def add_late(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """After them: the flags that nobody has. A plain run gets only those that it uses."""
    option, left = config.known_args_namespace, config.stash.get(_LEFT_OUT, {*_OTHERS})
    wanted = left if option.gpu_bench or option.help else left & _flags_in(parser, args)
    taken = {f"--{name.replace('_', '-')}" for name in vars(parser.parse_known_args([]))}
    _add(parser, [flag for flag in _OTHERS if flag in wanted - taken])
    config.stash[_LEFT_OUT] = left - (wanted - taken)


def given(config: pytest.Config, flag: str) -> Any:
    """Its value, or None if the flag is the project's own."""
    return None if flag in config.stash.get(_LEFT_OUT, ()) else config.getoption(flag)


def _add(parser: pytest.Parser, flags: Iterable[str]) -> None:
    group = parser.getgroup("gpumm", "GPU matrix kernels")
    for flag in flags:
        group.addoption(flag, **_ARGUMENTS[flag])


def _flags_in(parser: pytest.Parser, args: list[str]) -> set[str]:
    """With those from a file of arguments, and those that pass for paths by a space in them."""
    words = [*args, *parser.parse_known_and_unknown_args([*args])[1]]
    return {str(word).partition("=")[0] for word in words}
