"""A model as it is being written: its text and data, and beside them its log density in NumPy."""

import numpy as np

from random_models.exact import logs


def rounded(x):
    """To three digits, so that a model's text is short and its constants are exact."""
    return float(f"{x:.3g}")


class Problem:
    """Functions of `x` take the coordinates of the unknowns, with shape (unknowns, points, 1)."""

    def __init__(self, rng):
        self.rng, self.data, self.dialect, self.parts = rng, {}, None, []
        self.start, self.nodes = [], {}
        self._lines, self._terms, self._origins = [], [], {}

    def __str__(self):
        return "model {\n" + "".join(f"  {line}\n" for line in self._lines) + "}"

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def part(self, kind, *options):
        """Pick a named option, and note it for the counts."""
        self.parts.append(f"{kind}: {(option := self.pick(*options))}")
        return option

    def chance(self, probability):
        return self.rng.random() < probability

    def write(self, *lines):
        self._lines += lines

    def loop(self, *lines, over="i in 1:n"):
        self.write(f"for ({over}) {{", *(f"  {line}" for line in lines), "}")

    def coordinate(self, start):
        self.start.append(start)
        axis = len(self.start) - 1
        return lambda x: x[axis] + self._origins[axis](x) if axis in self._origins else x[axis]

    def straighten(self, origin):
        """Measure the last coordinate from a function of the others, which follows a ridge."""
        axis = len(self.start) - 1
        self.start[axis] -= np.ravel(origin(np.reshape(self.start, (-1, 1, 1))))[0]
        self._origins[axis] = origin
        return lambda x: x[axis]

    def factor(self, log_factor, *columns):
        """Add `log_factor(x, *columns)`, summed over the rows. Equal rows are worked out once."""
        table = np.column_stack(np.broadcast_arrays(0.0, *columns))
        rows, counts = np.unique(table, axis=0, return_counts=True)
        self._terms.append(lambda x: (counts * log_factor(x, *rows.T[1:])).sum(axis=-1))

    def log_density(self, x):
        return sum(term(x) for term in self._terms)

    def check(self, name, values, line=None):
        """Have a scalar node compared. `values(x)` may draw from `rng`, given the unknowns."""
        self.nodes[name] = values
        if line:
            self.write(line)

    def check_log(self, name, log_values):
        """Have a positive node compared, and sometimes its logarithm."""
        self.check(name, lambda x: np.exp(log_values(x)))
        if self.chance(0.3):
            label = "log." + name.partition("[")[0]
            self.check(label, log_values, f"{label} <- log({name})")

    def predict_count(self, law, log_rate):
        """Sometimes predict a count that is Poisson, given a rate that may be drawn."""
        if self.chance(0.5):
            self.check("ynew", lambda x: logs.draw_poisson(self.rng, log_rate(x)), f"ynew ~ {law}")

    def by_hand(self, log_likelihood=None, likelihood=None):
        """The lines that add a row's likelihood, given as text, by one of the usual tricks."""
        log_likelihood = log_likelihood or f"log({likelihood})"
        likelihood = likelihood or f"exp({log_likelihood})"
        trick = self.part("trick", "zeros", "zeros", "ones", "dloglik")
        if trick == "ones":
            self.data["ones"] = np.ones(self.data["n"])
            return [f"L[i] <- {likelihood}", "ones[i] ~ dbern(L[i] / 1.0E+10)"]
        self.data["zeros"] = np.zeros(self.data["n"])
        law = "dpois(10000 - ll[i])" if trick == "zeros" else "dloglik(ll[i])"
        return [f"ll[i] <- {log_likelihood}", f"zeros[i] ~ {law}"]
