"""Label switching: the components of each mixture, and whether they are exchangeable.

`finding` reads off the algebra what a renumbering of the components would touch, with the help of
`matching`. `invariance` then tests that the joint density stays the same.
"""

from gibbous.model.mixtures.components import Components
from gibbous.model.mixtures.finding import components_of
from gibbous.model.mixtures.invariance import Symmetry, sign_symmetries, symmetries

__all__ = ["Components", "Symmetry", "components_of", "sign_symmetries", "symmetries"]
