"""The kernels with a known verdict in tests/kernels, and what each must be told."""

import re

SHAPES = "64x64x64,67x45x131,16x16x8192"

# What the message says at one shape or more.
WRONG = {
    "adds_to_output.cl": "only if C starts at zero",
    "drops_last_term.cl": "only the first 130 of the 131 terms",
    "no_row_check.cl": "beyond C were overwritten",
    "positive_only.cl": "ReLU",
    "reads_past_a.cl": "all in row 66, the last",
    "skips_corner.cl": "1 of 3015 elements were never written, all in row 66",
    "skips_small_values.cl": "small values",
    "square_only_stride.cl": "Check the indices",
    "tf32_inputs.cl": "TF32-sized",
    "caches_by_address.py": "the result of the call before",
    "scales_input.py": "the input A was changed",
    "stops_working.py": "It was right before timing",
}
FAULTY = {
    "syntax_error.cl": r"compile error:.*syntax_error\.c[lu][:(]7",
    "block_too_large.cl": r"launch error:.*65536 threads, and the limit is \d+",
    "wild_write.cl": "crashed:",
    "never_ends.cl": "timeout:",
    "exits.py": "crashed:.*exited with status 0",
}

_TO_CUDA = {
    r"__kernel": "__global__",
    r"__global\b": "",
    r"__local": "__shared__",
    r"get_global_id\(0\)": "blockIdx.x * blockDim.x + threadIdx.x",
    r"get_global_id\(1\)": "blockIdx.y * blockDim.y + threadIdx.y",
    r"get_local_id\(0\)": "threadIdx.x",
    r"get_local_id\(1\)": "threadIdx.y",
    r"barrier\(\w+\)": "__syncthreads()",
    r"float tf32": "__device__ float tf32",
    r"as_float": "__uint_as_float",
    r"as_uint": "__float_as_uint",
}


def write_as_cuda(sources, folder):
    """The same kernels with the same faults, line for line."""
    for source in sources:
        text = source.read_text()
        for pattern, replacement in _TO_CUDA.items():
            text = re.sub(pattern, replacement, text)
        (folder / source.with_suffix(".cu").name).write_text(text)


def assert_wrong(run, name, stem=None):
    failures = run.failures_of(stem or name)
    assert all(message.startswith("wrong result:") for message in failures), failures
    assert any(WRONG[name] in message for message in failures), failures
    timed = [info for info in run.infos() if (stem or name) in info["kernel"]]
    assert len(timed) + len(failures) == len(SHAPES.split(","))


def assert_faulty(run, name, stem=None):
    failures = run.failures_of(stem or name)
    assert failures
    assert all(re.match(FAULTY[name], message, re.S) for message in failures), failures
