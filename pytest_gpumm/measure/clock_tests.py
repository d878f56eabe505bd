"""Tests for the ways in which a right kernel could still get a time that is too good."""

from statistics import median

from ..backends.base import Span
from ..errors import WrongResult
from .contender import Contender
from .trials import NORMAL

SLOWER_ON_NEW_INPUTS = 1.5
TIMER_SECONDS = 5e-6
PAIRS = 9


def check_stream_order(contender: Contender) -> None:
    """The inputs arrive just before the call and C is copied just after it, in stream order.

    Work that does not wait for the stream, or for which the stream
    does not wait, is outside the timer's events, and here it gives a wrong C.
    """
    setting, backend = contender.setting, contender.backend
    trial = setting.trials[NORMAL]
    setting.write_inputs(trial)
    spare = {}
    for name, operand in setting.operands.items():
        spare[name] = Span(backend.allocate(operand.span.nbytes), 0, operand.span.nbytes)
        backend.copy(spare[name], operand.span)
        operand.poison()
    contender.reset_c()
    with contender.running():
        backend.synchronize()
        with backend.hold():
            for operand in setting.inputs:
                backend.copy(operand.span, spare[operand.name])
            contender.loaded.collect(contender.call())
            backend.copy(spare["c"], setting.c.span)
    if not contender.share(trial, setting.c.read(spare["c"])) <= 1:
        raise WrongResult(
            "its work is not in order with the stream on which it was called, so no clock sees it."
            "\n  Work on another stream, queue or thread must wait for the caller's, and the"
            " caller's must wait for it."
        )


def check_new_inputs(contender: Contender) -> None:
    """A kernel that recognizes its inputs is always right, but quick only on the timed ones.

    Each pair of calls has the same lead-up, but only the first has inputs that are new. An honest
    kernel passes with the first pair that noise does not spoil.
    """
    setting = contender.setting
    if not setting.inputs:
        return
    trial = setting.trials[NORMAL]
    new: list[float] = []
    repeated: list[float] = []
    for shift in range(1, PAIRS + 1):
        for times in (new, repeated):
            for operand in setting.inputs:
                bits = trial.inputs[operand.name]
                operand.write(bits ^ operand.format.bits(shift))  # Only the lowest bits differ.
            times.append(contender.time(1))
        if min(new) <= SLOWER_ON_NEW_INPUTS * median(repeated) + TIMER_SECONDS:
            return
    raise WrongResult(
        f"it takes {min(new) / median(repeated):.1f} times as long on new inputs as on repeated "
        "ones.\n  Does it keep results, or packed inputs? Each call must do all the work."
    )
