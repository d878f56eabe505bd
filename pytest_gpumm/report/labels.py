"""What every report calls a case, and the parts of one."""

from dataclasses import replace

from ..facts import Facts
from ..history.series import About
from ..records import Record
from ..totals import Total, Totals


def kernel(record: Record, brief: bool = False) -> str:
    """Never without its reduced precision, or that its weights were packed off the clock."""
    facts = record.facts
    precision = facts.precision if brief else f"{facts.precision} precision"
    marks = [precision] * (facts.precision != "full") + ["packed"] * record.figures.packed
    test = f" in {facts.test}" if facts.test and not brief else ""
    return facts.kernel + (f" ({', '.join(marks)})" if marks else "") + test


def problem(facts: Facts) -> str:
    """The operation and the types, then whatever else is not the default."""
    types = " to ".join(dict.fromkeys((facts.dtype, facts.out_dtype)))
    layout = [] if facts.layout == "nn" else [f"layout {facts.layout}"]
    cache = {"warm": [], "rotate": ["rotated operands"]}.get(facts.cache, [f"{facts.cache} cache"])
    return ", ".join([f"{facts.op} {types}", *layout, *cache])


def device(facts: Facts) -> str:
    return f"{facts.device_name} ({facts.backend})"


def case(record: Record) -> str:
    facts = record.facts
    return " · ".join((kernel(record), facts.shape, problem(facts), facts.device))


def about(record: Record) -> About:
    """For the history, whose own names are not meant for reading."""
    facts, figures = record.facts, record.figures
    tools = ", ".join(filter(None, (figures.driver, figures.compiler)))
    file = facts.kernel_file or facts.test_file
    return About(
        kernel(record), f"{problem(facts)} · {facts.backend}", file, tools, record.is_added
    )


def total(total: Total) -> str:
    marks = [total.precision] * (total.precision != "full") + ["packed"] * total.packed
    test = total.test.partition("::")[2]
    return total.kernel + f" ({', '.join(marks)})" * bool(marks) + f" {test}" * bool(test)


def about_total(totals: Totals, one: Total) -> About:
    facts = replace(totals.facts, kernel=one.kernel, test=one.test)
    what = f"total of {totals.workload} · {facts.backend}"
    file = facts.kernel_file or facts.test_file
    return About(total(one), what, file, is_added=one.is_usual_vendor)
