"""Students who rate lecturers: 425,000 rows, with 17,000 and 3,000 crossed random effects."""

import numpy as np

MONITOR = ["alpha", "beta", "sd_student", "sd_lecturer"]


def make(scale: float = 1) -> dict:
    rng = np.random.default_rng(301)
    n, students, lecturers = (max(5, round(x * scale)) for x in (425_000, 17_000, 3_000))
    student, lecturer = rng.integers(students, size=n), rng.integers(lecturers, size=n)
    # One covariate belongs to the student and one to the lecturer, so each vies with an effect.
    own = rng.normal(size=students)[student], (rng.random(lecturers) < 0.4)[lecturer]
    x = np.column_stack([rng.normal(size=(n, 2)), rng.random(n) < 0.5, *own])
    effects = rng.normal(0, 0.5, students)[student] + rng.normal(0, 0.9, lecturers)[lecturer]
    y = rng.binomial(1, 1 / (1 + np.exp(0.7 - x @ [0.6, -0.3, 0.2, 0.4, -0.5] - effects)))
    sizes = {"N": n, "S": students, "L": lecturers, "P": x.shape[1]}
    return sizes | {"X": x, "student": student + 1, "lecturer": lecturer + 1, "y": y}


def inits(data: dict) -> dict:
    return {"alpha": 0.0, "beta": np.zeros(data["P"]), "sd_student": 1.0, "sd_lecturer": 1.0}
