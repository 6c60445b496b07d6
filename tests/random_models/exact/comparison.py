"""Run gibbous on a model, and compare the draws with the exact posterior.

A first run that converges, and strays by 2.5 standard errors, leads to a second run of eight times
the work, which must stray the same way by 6. Errors have 31 degrees of freedom and a model has at
most 50 shares, so a correct sampler fails about once in a million models: 50 × 0.02 × 6e-7.
"""

import re
import traceback
import warnings

import numpy as np

import gibbous as gb
from random_models.exact.posterior import refined

OUTCOMES = RIGHT, WRONG, CRASHED, UNCONVERGED = "right", "wrong", "crashed", "not converged"
_SUSPICIOUS, _CONFIRMED = 2.5, 6
_EFFORT = 0.03
_BATCHES = 32
_FAULT = "P({} <= {:.12g}) is {:.4f}, but the runs have {:.4f} and {:.4f}"


def _array_of(node):
    return node.partition("[")[0]


def _draws_of(fit, node):
    index = [int(k) - 1 for k in re.findall(r"\[(\d+)\]", node)]
    return np.asarray(fit["posterior"][_array_of(node)], dtype=float)[(..., *index)]


def _shares_and_errors(draws, points):
    """The share of draws at or below each point, and its standard error by batch means."""
    batches = np.array_split(draws.ravel(), _BATCHES)
    shares = np.array([(batch <= points[:, None]).mean(axis=1) for batch in batches])
    return shares.mean(axis=0), shares.std(axis=0, ddof=1) / np.sqrt(_BATCHES)


def _strays(fit, exact):
    """By node that is kept, the shares of the draws, and their distances in standard errors."""
    strays = {}
    for node, expected in exact.shares.items():
        if _array_of(node) not in fit["posterior"]:
            continue
        draws = _draws_of(fit, node)
        found, error = _shares_and_errors(draws, exact.points[node])
        # A tail that is missed has no spread to measure, so the draws' own tail stands in for it.
        _, own_error = _shares_and_errors(draws, np.quantile(draws, expected, method="lower"))
        variance = expected * (1 - expected) + 1e-3  # A handful of draws is not normal.
        sampling = np.max([error**2, own_error**2, variance / draws.size], axis=0)
        strays[node] = found, (found - expected) / np.sqrt(sampling + variance / exact.size)
    return strays


def options_of(problem, seed):
    """Mostly the defaults. Monitors leave out the latent layers, and so does the verdict."""
    rng, options = np.random.default_rng(seed), {}
    if rng.random() < 0.15:
        options["method"] = "textbook"
    if rng.random() < 0.25:
        options["monitor"] = sorted(set(map(_array_of, problem.nodes)))
    return options | ({"draws": 2000} if rng.random() < 0.1 else {"effort": _EFFORT})


def _compare(problem, exact, seed, method="auto", **options):
    sampler = gb.Model.from_bugs(str(problem), problem.data, dialect=problem.dialect).compile(
        method
    )
    fit = sampler.sample(seed=seed, progress=False, **options)
    if not (gb.diagnose(fit) if "draws" in options else fit.attrs["converged"]):
        return UNCONVERGED, str(gb.diagnose(fit))
    first = _strays(fit, exact)
    if broken := [node for node in first if np.isnan(_draws_of(fit, node)).any()]:
        return WRONG, f"some draws of {', '.join(broken)} are not numbers"
    if (worst := max(abs(z).max() for _, z in first.values())) < _SUSPICIOUS:
        return RIGHT, ""

    longer = sampler.sample(
        fit["posterior"].sizes["draw"],
        warmup=fit.attrs["warmup"],
        thin=2 * fit.attrs["thin"],
        chains=_BATCHES,  # So each batch is a chain, and they are independent.
        seed=seed + 10**9,
        monitor=options.get("monitor"),
        progress=False,
    )
    exact, faults = refined(problem, exact, 2), []
    for node, (found, z) in _strays(longer, exact).items():
        is_wrong = (abs(z) > _CONFIRMED) & (np.sign(z) * first[node][1] > _SUSPICIOUS)
        rows = np.column_stack([exact.points[node], exact.shares[node], first[node][0], found])
        faults += [_FAULT.format(node, *row) for row in np.unique(rows[is_wrong], axis=0)]
    if faults:
        return WRONG, "\n".join(faults)
    return RIGHT, f"A second run cleared a distance of {worst:.1f} standard errors."


def compared(problem, exact, seed, **options):
    """The outcome, and its details in words."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return _compare(problem, exact, seed, **options)
        except gb.GibbousError as error:
            return CRASHED, str(error)
        except Exception:
            return CRASHED, traceback.format_exc(-4)
