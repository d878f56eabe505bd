"""Kernels whose header or parameters do not suit their operation."""

from collections.abc import Iterable, Sequence

from .. import operations
from ..errors import BadInput
from ..operations import Operation
from ..text import located
from .header import Header
from .roles import operand_named


def check_header(header: Header, served: Sequence[Operation]) -> None:
    """Each type and precision must be one that some operation of the kernel has."""
    first = served[0]
    for dtype, place in header.located("dtype"):
        if not any(dtype in operation.dtypes for operation in served):
            with located(place):
                raise first.refusal_of(dtype)
    for precision, place in header.located("precision"):
        if not any(precision in operation.precisions for operation in served):
            raise BadInput(
                f"{place}: {first} has no such precision. It has {', '.join(first.precisions)}."
            )
    for text, place in header.located("pack"):
        op = text.partition(":")[0]
        with located(place):
            packed = [operations.named(op)] if op else served
            if not any(operand.weights for own in packed for operand in own.inputs.values()):
                raise BadInput(f"{packed[0]} has no weights to pack.")


def option_for(op: str) -> str:
    """How to name an operation from outside the kernel's file. Both pytest and `load` read it."""
    return f'--gpu-op={op} (in load, op="{op}")'


def named_operation(function: str, matrices: int) -> str:
    """What to do about a function that takes another number of matrices."""
    others = (operations.named(name) for name in operations.names() if name in function.lower())
    if other := next((own for own in others if len(own.operands) == matrices), None):
        return f"If it is a {other}, as its name says, add:\n// gpumm: op = {other}"
    return f"For another operation, pass {option_for('NAME')}."


def other_operation(operation: Operation, parameters: Iterable[str], comment: str) -> str:
    """What to do, or "" if no parameter is called as an operand that only others have."""
    others = [operations.named(name) for name in operations.names()]
    # One letter, as in transpose(a, b), is anybody's name for a result.
    foreign = {name for other in others for name in other.inputs if len(name) > 1}
    taken = {operand_named(name, foreign) for name in parameters} & foreign
    if taken <= operation.inputs.keys():
        return ""
    taken |= foreign & operation.inputs.keys()
    exact = [other.name for other in others if taken == foreign & other.inputs.keys()]
    near = exact or [other.name for other in others if taken & other.inputs.keys()]
    return (
        f"it takes {' and '.join(sorted(taken - operation.inputs.keys()))}, which {operation} "
        f"does not have. That matches {' or '.join(near)}: pass {option_for(near[0])}, or add "
        f"`{comment} gpumm: op = {near[0]}`."
    )
