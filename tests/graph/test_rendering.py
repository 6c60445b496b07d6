"""Drawings, LaTeX and Markdown, in which every name must stay text."""

import io
import itertools
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from gibbous.api.graph import Graph
from gibbous.errors import GibbousError
from gibbous.explain.document import Document, Heading, Items, Paragraph
from gibbous.explain.maths import Maths
from gibbous.explain.names import latex_name, latex_text, unicode_name

FARM = Graph("w -> y <- x; y -> z", observed="z")
HOSTILE = [
    '"]; n9 [label="x',
    "<script>alert(1)</script>",
    r"\N\G\input{secret}",
    "ends with \\",
    "&lt; & $x^2_{%#~",
    "a[}$\\end{document}]",
    "@ ü 雨 ^^5c",
    "line\nbreak\0",
]
SVG = "{http://www.w3.org/2000/svg}"


def hostile_answers():
    graph = Graph.from_factors(itertools.pairwise(HOSTILE))
    answer = graph.independent(HOSTILE[:1], HOSTILE[-1:], HOSTILE[3:4])
    blanket = graph.markov_blanket(HOSTILE[2:3])
    return [graph.factorization(), answer, answer.algebra(), blanket, graph.local_independences()]


def coloured(dot):
    labels = dict(re.findall(r'(n\d+) \[label="(.*?)"', dot))
    rows = [row.split("[")[0].strip() for row in dot.splitlines() if "#c2410c" in row]
    return {re.sub(r"n\d+", lambda node: labels[node[0]], row) for row in rows}


def test_each_format(tmp_path):
    for suffix in ("svg", "PNG", "dot"):
        FARM.draw(tmp_path / f"farm.{suffix}")
    picture = ElementTree.parse(tmp_path / "farm.svg")
    assert sorted(text.text for text in picture.iter(f"{SVG}text")) == list("wxyz")
    assert [x.get("fill") for x in picture.iter(f"{SVG}ellipse")].count("#c8c8c8") == 1
    assert Image.open(tmp_path / "farm.PNG").size > (200, 200)
    assert (tmp_path / "farm.dot").read_text(encoding="utf-8").startswith("digraph {")
    assert FARM._repr_svg_().startswith("<svg")


def test_a_png_has_its_labels():
    pixels = np.asarray(Image.open(io.BytesIO(Graph("theta").draw().png)).convert("L"))
    third = len(pixels) // 3
    assert pixels[third:-third, third:-third].min() < 100


def test_highlights():
    assert coloured(FARM.markov_blanket("w").draw().dot) == {"x", "y"}
    path = {"w", "x", "y", "w -> y", "x -> y"}
    assert coloured(FARM.independent("w", "x", "z").draw().dot) == path
    assert not coloured(FARM.independent("w", "x").draw().dot)
    assert "a -- b" in coloured(Graph("a -- b").independent("b", "a").draw().dot)


def test_a_large_graph_is_drawn_in_part_or_as_dot(tmp_path):
    graph = Graph(" -> ".join(f"n{k}" for k in range(1000)))
    assert graph.markov_blanket("n500").draw().svg.count("<text") == 3
    assert graph._repr_svg_() is None
    graph.draw(tmp_path / "chain.dot")
    with pytest.raises(GibbousError, match="1,999 nodes and edges"):
        graph.draw(tmp_path / "chain.svg")


@pytest.mark.parametrize(
    ("name", "message"), [("farm.jpg", ".svg, .png or .dot"), ("no/farm.dot", "cannot write")]
)
def test_bad_files(tmp_path, name, message):
    with pytest.raises(GibbousError, match=message):
        FARM.draw(tmp_path / name)


def test_a_path_is_text():
    with pytest.raises(GibbousError, match="a path is text"):
        Graph("a -> b").draw(3)


def test_hostile_names_stay_text_in_svg():
    picture = ElementTree.fromstring(Graph.from_factors([HOSTILE]).draw().svg)
    texts = [text.text.replace("\xa0", " ") for text in picture.iter(f"{SVG}text")]
    assert sorted(texts) == sorted(map(unicode_name, HOSTILE))
    tags = {element.tag.removeprefix(SVG) for element in picture.iter()}
    assert tags <= {"svg", "g", "title", "polygon", "ellipse", "path", "text"}


def test_hostile_names_stay_text_in_latex_and_markdown():
    for answer in hostile_answers():
        for shown in (answer.latex(), answer._repr_markdown_()):
            assert not re.search(r"\\input|\\end\{document|\\N|<script|\^\^|(?<!\\)%", shown)
            assert shown.replace("\\$", "").count("$") % 2 == 0


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path, bugs_graph):
    model = bugs_graph(
        "x_[1] ~ dnorm(0, tau.c)\n tau.c ~ dgamma(1, 1)\n"
        "for (t in 2:n_obs) { mu[t] <- x_[t - 1] * 2\n x_[t] ~ dnorm(mu[t], tau.c) }"
    )
    answers = [FARM.independent("w", "x"), FARM.independent("w, x", "z", "y")]
    answers += [model.independent("mu[3]", "x_[1]", "x_[2]"), model.independent("x_[3]", "x_[1]")]
    parts = [*hostile_answers(), *answers, *(answer.algebra() for answer in answers)]
    parts += [model.independent("x_[t-1]", "x_[t+1]", "x_[t]")]
    parts += [model.factorization(), model.markov_blanket("x_[t]"), model.local_independences()]
    body = "\n\n".join(part.latex() for part in parts)
    preamble = r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "all"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]


@pytest.mark.parametrize(
    ("name", "plain", "latex"),
    [
        ("x", "x", "x"),
        ("beta", "β", r"{\beta}"),
        ("Sigma", "Σ", r"{\Sigma}"),
        ("beta0", "β₀", r"{{\beta}_{0}}"),
        ("theta[3]", "θ[3]", r"{{\theta}_{3}}"),
        ("tau.alpha", "τ.α", r"{{\tau}_{{\alpha}}}"),
        ("mu[z[i]]", "μ[z[i]]", r"{{\mu}_{z[i]}}"),
        ("rate", "rate", r"\mathrm{rate}"),
        ("alphabet", "alphabet", r"\mathrm{alphabet}"),
        ("n_obs_total", "n_obs_total", r"{n_{\mathrm{obs\_total}}}"),
    ],
)
def test_names(name, plain, latex):
    assert (unicode_name(name), latex_name(name)) == (plain, latex)


def test_words_in_latex():
    assert latex_text("50% of é & θ") == r"50\% of \'{e} \& $\theta$"


def test_one_document_in_three_forms():
    item = [Paragraph("a*b ", Maths("θ", r"\theta")), Items([Paragraph("inner")])]
    document = Document(Heading("Steps"), Items([item], numbered=True))
    assert str(document) == "Steps\n\n1. a*b θ\n   - inner"
    assert document._repr_markdown_() == "**Steps**\n\n1. a&#42;b $\\theta$\n\n   - inner"
    assert "\\item{} a*b $\\theta$\n\\begin{itemize}" in document.latex()
