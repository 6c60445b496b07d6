"""For MkDocs: turns `$$ ... $$` into MathML, which browsers show without a script."""

import re

from math_core import LatexToMathML

_FORMULA = re.compile(r"^\$\$(.*?)\$\$$", re.DOTALL | re.MULTILINE)


def on_page_markdown(markdown: str, **_: object) -> str:
    convert = LatexToMathML().convert_with_local_state
    return _FORMULA.sub(lambda found: f"<p>{convert(found[1], displaystyle=True)}</p>", markdown)
