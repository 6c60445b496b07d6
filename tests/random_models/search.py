"""Models by their seeds: judging one, shrinking one that fails, and counting up many."""

import random
import re
import time
import traceback
import warnings
from collections import Counter, defaultdict

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.database import InMemoryExampleDatabase

from random_models.cases import cases
from random_models.thresholds import lowered
from random_models.trial import ORACLES, Trial

_STATED_LIMITS = "in more than one fixed sum|must be a sum of single stochastic nodes"
_SETTINGS = settings(deadline=None, suppress_health_check=list(HealthCheck), database=None)


def _choices(seed):
    """Bytes for Hypothesis to read its choices from. So a seed is the same model in every run."""
    return random.Random(seed).randbytes(4096)


def case_of(seed, cases=cases):
    """None, for the few seeds whose model is too wild or has nothing to infer."""
    found = []

    @_SETTINGS
    @given(cases())
    def keep(case):
        found.append(case)

    keep.hypothesis.fuzz_one_input(_choices(seed))
    return found[0] if found else None


def judged(case, oracles=ORACLES, kind=Trial):
    """What passed, what failed and how, and what the model was made of."""
    trial, passed, failed, seconds = kind(case), [], {}, {}
    with lowered(case.lowered), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        for oracle in oracles:
            start = time.process_time()
            try:
                passed += [oracle] * trial.judge(oracle)
            except Exception as error:
                if limit := re.search(_STATED_LIMITS, str(error)):
                    trial.notes.add(f"refused: {limit[0]}")
                else:
                    failed[oracle] = traceback.format_exc(-4)
            seconds[oracle] = round(time.process_time() - start, 3)
    notes = [
        *trial.notes,
        *(f"motif: {x}" for x in case.motifs),
        *(f"lowered: {x}" for x in case.lowered),
    ]
    return {
        "model": case.fingerprint,
        "passed": passed,
        "failed": failed,
        "notes": notes,
        "seconds": seconds,
    }


class _Unshrunk(InMemoryExampleDatabase):
    """Hypothesis takes what is saved under a test's own key to be shrunk already."""

    def save(self, key, value):
        super().save(key.removesuffix(b".secondary") + b".secondary", value)


def shrunk(seed, fails, cases=cases):
    """The simplest case that Hypothesis can reach from that of a seed, of which `fails` holds."""
    failures = []

    @settings(_SETTINGS, database=_Unshrunk(), phases=[Phase.reuse, Phase.shrink])
    @given(cases())
    def attempt(case):
        if fails(case):
            failures.append(case)
            raise ValueError

    for step in (lambda: attempt.hypothesis.fuzz_one_input(_choices(seed)), attempt):
        try:
            step()
        except ValueError:
            continue
        return None
    return failures[-1]


def summary(records):
    """Of what `judged` gave, with a seed in each. An oracle's last word on a seed counts."""
    models, notes, verdicts, seconds = {}, defaultdict(set), defaultdict(dict), Counter()
    for record in records:
        models[seed := record["seed"]] = record["model"]
        seconds.update(record["seconds"])
        for note in record["notes"]:
            notes[note].add(record["model"])
        for oracle in record["seconds"]:
            verdicts[oracle][seed] = oracle in record["passed"], oracle in record["failed"]
    lines = [f"{len(set(models.values())):,} distinct models, from {len(models):,} seeds", ""]
    lines.append(f"{'oracle':<22}{'passed':>8}{'failed':>8}{'CPU s':>8}")
    for oracle in verdicts:
        own = verdicts[oracle].items()
        passed, failed = (len({models[seed] for seed, x in own if x[k]}) for k in range(2))
        lines.append(f"{oracle:<22}{passed:>8,}{failed:>8,}{seconds[oracle]:>8,.0f}")
    lines += ["", *(f"{len(own):>8,}  {note}" for note, own in sorted(notes.items()))]
    if failed := {seed for own in verdicts.values() for seed, x in own.items() if x[1]}:
        lines += ["", f"failed seeds: {' '.join(map(str, sorted(failed)))}"]
    return "\n".join(lines)
