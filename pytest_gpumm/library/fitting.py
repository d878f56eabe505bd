"""Which problem a caller's arrays pose, and which of them a kernel can take as they are."""

from collections.abc import Mapping
from dataclasses import replace
from math import gcd

from ..arrays.form import ALIGNMENT, ArrayForm
from ..expressions import evaluate, meets_requires
from ..measure.strides import padded
from ..model import Kernel, Problem
from ..operations import Operation
from ..plan.cases import serves_layout

Forms = Mapping[str, ArrayForm]


def problem_of(kernel: Kernel, operation: Operation, forms: Forms) -> Problem:
    """With no gaps between rows, whatever the arrays have. Its sizes may be 0."""
    shape = operation.shape(_sizes(operation, forms))
    typed = (form for name, form in forms.items() if not operation.operands[name].dtype)
    dtype = next((form.dtype.name for form in typed), operation.default_dtype)
    if dtype not in (served := kernel.dtypes or operation.dtypes):
        raise ValueError(f"{kernel} serves {', '.join(served)}, not {dtype}")
    out_dtype = kernel.out_dtype or operation.out_dtype(dtype)
    problem = Problem(operation, shape, dtype, out_dtype, precision=kernel.precision)
    for name, form in forms.items():
        if form.dtype != problem.dtype_of(name):
            wanted = problem.dtype_of(name)
            raise ValueError(f"{_argument(operation, name)} must be {wanted}, not {form.dtype}")

    layouts = [
        layout
        for layout in dict.fromkeys([*operation.layouts, *kernel.layouts])
        if serves_layout(kernel, layout)
    ]
    problems = [replace(problem, layout=layout) for layout in layouts]
    for fits in (ArrayForm.is_contiguous, ArrayForm.has_whole_rows):
        for problem in problems:
            if all(fits(form, problem.is_transposed(name)) for name, form in forms.items()):
                return problem
    found = ", ".join(f"{_argument(operation, name)} {forms[name].strides}" for name in forms)
    raise ValueError(
        f"{kernel} takes contiguous arrays in the layout {' or '.join(layouts)}, or views of them "
        f"with a leading dimension. The strides in bytes are: {found}. {operation.formula}"
    )


def with_gaps(kernel: Kernel, problem: Problem, forms: Forms) -> tuple[Problem, list[str]]:
    """The problem with the gaps that the kernel is known to mind, and the operands to copy.

    Known means that a run checks it so. Anything else could give a wrong result in silence.
    """
    checked = dict(probe.padding) if (probe := padded(kernel, problem)) else {}
    gaps, copied = {}, []
    for name, form in forms.items():
        gap, row = form.gap(problem.is_transposed(name)), problem.row_length(name)
        alignment = gcd(row * form.dtype.itemsize, ALIGNMENT)
        is_aligned = form.is_aligned and (gap or 0) * form.dtype.itemsize % alignment == 0
        if form.packed_by or (gap == 0 and is_aligned):
            continue
        if gap is not None and (name in kernel.strided or (is_aligned and name in checked)):
            gaps[name] = gap
        else:
            copied.append(name)
    gapped = replace(problem, padding=tuple(gaps.items()))
    if meets_requires(kernel, gapped):
        return gapped, copied
    return problem, [*copied, *gaps]


def extent(operation: Operation, name: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(evaluate(axis, sizes) for axis in operation.operands[name].axes)


def _argument(operation: Operation, name: str) -> str:
    return "out" if name == operation.out else name


def _sizes(operation: Operation, forms: Forms) -> list[int]:
    sizes = {
        axis: size
        for name, form in forms.items()
        for axis, size in zip(operation.operands[name].axes, form.shape, strict=False)
        if axis in operation.sizes
    }
    if len(sizes) < len(operation.sizes) or any(
        form.shape != extent(operation, name, sizes) for name, form in forms.items()
    ):
        shapes = ", ".join(str(form.shape) for form in forms.values())
        wanted = ", ".join(f"[{', '.join(operation.operands[name].axes)}]" for name in forms)
        raise ValueError(f"the shapes {shapes} do not suit a {operation}, which takes {wanted}")
    return [sizes[size] for size in operation.sizes]
