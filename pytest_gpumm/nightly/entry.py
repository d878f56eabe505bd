"""What the journal keeps of a run."""

import time
from collections.abc import Sequence
from pathlib import Path

from ..errors import Slower
from ..history.nights import COULD_NOT_RUN, ERROR, RUN, Fault, Mode, Part
from ..history.series import key_of
from ..records import Record, Run
from ..report import digest, labels
from .baselines import PINNED

PASSED, FAILED = 0, 1  # The exit codes of a run that got to its end.
LONGEST_MESSAGE = 2000


def entry(
    run: Run, mode: Mode, commit: str, shard: tuple[int, int], arguments: Sequence[str]
) -> Part:
    faults = [_fault(record) for record in digest.failures(run) if not record.is_expected]
    faults += [Fault(place, ERROR, place, text[:LONGEST_MESSAGE]) for place, text in run.mishaps]
    if run.exit_code != PASSED and (run.problems or not faults):
        label = RUN if shard[1] == 1 else "Shard {} of {}".format(*shard)
        why = "\n".join(run.problems) or f"pytest ended with exit code {run.exit_code}."
        faults.insert(0, Fault(label, COULD_NOT_RUN, label, why[:LONGEST_MESSAGE]))
    passed = [record for record in run.records if record.outcome == "passed"]
    return Part(
        mode,
        commit,
        time.time(),
        is_green=run.exit_code == PASSED,
        is_complete=run.exit_code in (PASSED, FAILED) and not (run.unrun or run.problems),
        shard=shard[0],
        shards=shard[1],
        arguments=list(arguments),
        models=list(dict.fromkeys(device.model for device in run.devices)),
        passed=[key_of(record.facts) for record in passed],
        noisy={
            key_of(r.facts): v.change for r in passed if (v := r.verdict) and v.status == "noisy"
        },
        faults=faults,
        gone=[*run.deleted, *(r.id for r in run.records if r.is_let_go or r.is_expected)],
    )


def _fault(record: Record) -> Fault:
    kind, message = record.cause or "failed", record.message[:LONGEST_MESSAGE]
    alarms = {Path(v.against).name for v in record.verdicts if v.status == "slower"}
    is_drift = kind == Slower.prefix and alarms == {PINNED}
    fault = Fault(key_of(record.facts), kind, labels.case(record), message, record.id, is_drift)
    return fault._replace(change=record.verdict.change) if record.verdict else fault
