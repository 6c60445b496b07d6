"""One network in every format, and what is said of broken ones."""

import gzip
from types import SimpleNamespace

import numpy as np
import pytest
from support.small_nets import POND, parities

import gibbous as gb

pytestmark = pytest.mark.quick

GRASS = [[[1, 0], [0.3, 0.7], [0.2, 0.8]], [[0.4, 0.6], [0.1, 0.9], [0.05, 0.95]]]
TABLES = {
    "hose": {"states": ["off", "on"], "table": [0.75, 0.25]},
    "rain": {"states": ["none", "<5", "5/day+"], "table": [0.5, 0.3, 0.2]},
    "grass": {"states": ["dry", "wet"], "parents": ["hose", "rain"], "table": GRASS},
}
BIF = """network lawn { property note = "a; b" ; }
variable hose { type discrete [ 2 ] { off, on }; }
variable rain { type discrete[3] { none, <5, 5/day+ }; property position = (1, 2); }
variable grass { type discrete [ 2 ] { dry, wet }; }
probability ( hose ) { table 0.75, 2.5e-1; }
probability ( rain ) { table .5, .3, .2; }
probability ( grass | hose, rain ) {
  (off, none) 1, 0;
  (on, none) 0.4, 0.6; // A comment; with {signs}
  (off, <5) 0.3, /* here too */ 0.7;
  (on, <5) 0.1, 0.9;
  (off, 5/day+) 0.2, 0.8;
  (on, 5/day+) 0.05, 0.95;
}
"""
OLD_BIF = """/* With quotes, no commas, and a whole table in which the node changes slowest. */
network "lawn" { }
probability ( "grass" "hose" "rain" ) { table 1 .3 .2 .4 .1 .05  0 .7 .8 .6 .9 .95 ; }
variable "hose" { type discrete[2] { "off" "on" }; }
variable "rain" { type discrete[3] { "none" "<5" "5/day+" }; }
variable "grass" { type discrete[2] { "dry" "wet" }; }
probability ( "hose" ) { default 0.75 0.25 ; }
probability ( "rain" ) { table 0.5 0.3 0.2 ; }
"""
NET = """% A comment.
net { node_size = (80 40); }
node hose { label = "50% of; {it}"; states = ("off" "on"); }
discrete node rain { states = ("none" "<5" "5/day+"); position = (1 -2); }
node grass { states = ("dry" "wet"); }
potential (hose) { data = (0.75 0.25); }
potential (rain |) { data = (0.5 0.3 0.2); experience = (3); }
potential (grass | hose rain) {
  data = (((1 0)  % hose=off; rain=none
    (0.3 0.7) (0.2 0.8)) ((0.4 0.6) (0.1 0.9) (0.05 0.95)));
}
"""
XML = """<?xml version="1.0"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>
<BIF VERSION="0.3"><NETWORK><NAME>lawn</NAME>
<VARIABLE TYPE="nature"><NAME>hose</NAME><OUTCOME>off</OUTCOME><OUTCOME>on</OUTCOME></VARIABLE>
<VARIABLE><NAME>rain</NAME>
  <OUTCOME>none</OUTCOME><OUTCOME>&lt;5</OUTCOME><OUTCOME> 5/day+ </OUTCOME></VARIABLE>
<VARIABLE><NAME>grass</NAME><OUTCOME>dry</OUTCOME><OUTCOME>wet</OUTCOME></VARIABLE>
<DEFINITION><FOR>hose</FOR><TABLE>0.75 0.25</TABLE></DEFINITION>
<DEFINITION><FOR>rain</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>grass</FOR><GIVEN>hose</GIVEN><GIVEN>rain</GIVEN>
  <TABLE>1 0 0.3 0.7 0.2 0.8 <!-- on --> 0.4 0.6 0.1 0.9 0.05 0.95</TABLE></DEFINITION>
</NETWORK></BIF>
"""


def like_pgmpy():
    """Its tables have a column for each combination of the parents' states."""

    def cpd(name, node):
        names = [name, *node.get("parents", [])]
        return SimpleNamespace(
            variable=name,
            variables=names,
            state_names={x: TABLES[x]["states"] for x in names},
            get_values=lambda: np.reshape(node["table"], (-1, len(node["states"]))).T,
        )

    return SimpleNamespace(
        nodes=lambda: list(TABLES),
        predecessors=lambda name: TABLES[name].get("parents", []),
        get_cpds=lambda: [cpd(*item) for item in TABLES.items()],
    )


def with_grass(**changes):
    return TABLES | {"grass": TABLES["grass"] | changes}


def assert_lawn(model):
    assert model.states == {name: tuple(node["states"]) for name, node in TABLES.items()}
    for h, r, g in np.ndindex(2, 3, 2):
        due = TABLES["hose"]["table"][h] * TABLES["rain"]["table"][r] * GRASS[h][r][g]
        assert np.exp(model.log_density({"hose": h, "rain": r, "grass": g})) == pytest.approx(due)


BY_ROWS = {
    (hose, rain): GRASS[h][r]
    for r, rain in enumerate(TABLES["rain"]["states"])
    for h, hose in enumerate(TABLES["hose"]["states"])
}
FORMS = {
    "tables": TABLES,
    "rows": with_grass(table=BY_ROWS),
    "matrix": with_grass(table=np.reshape(GRASS, (6, 2))),
    "pgmpy": like_pgmpy(),
    "BIF": BIF,
    "default": BIF.replace("(off, none)", "default"),
    "old BIF": OLD_BIF,
    "NET": NET,
    "class": NET.replace("net {", "class lawn { inputs = ();").replace("40); }", "40);") + "}",
    "XMLBIF": XML,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form):
    assert_lawn(gb.Model.from_network(FORMS[form]))


@pytest.mark.parametrize("text", [BIF, NET, XML], ids=["BIF", "NET", "XMLBIF"])
def test_files_as_windows_saves_them_and_gzipped(text, tmp_path):
    content = ("\ufeff" + text.replace("\n", "\r\n")).encode()
    (tmp_path / "lawn.txt").write_bytes(content)
    (tmp_path / "lawn.gz").write_bytes(gzip.compress(content))
    assert_lawn(gb.Model.from_network(tmp_path / "lawn.txt"))
    assert_lawn(gb.Model.from_network(str(tmp_path / "lawn.gz")))
    (tmp_path / "lawn.gz").write_bytes(gzip.compress(content)[:-30])
    with pytest.raises(gb.GibbousError, match="cannot read"):
        gb.Model.from_network(tmp_path / "lawn.gz")


def test_rounded_rows_are_rescaled():
    model = gb.Model.from_network(BIF.replace(".5, .3, .2", ".33, .33, .33"))
    assert np.exp(model.log_density({"hose": 0, "rain": 0, "grass": 0})) == pytest.approx(0.25)


def test_numbered_nodes_of_hugin():
    node = 'node {} {{ states = ("" ""); state_values = ({}); }} potential ({}) {{ data = (1 0); }}'
    model = gb.Model.from_network(node.format("n", "3 5", "n") + node.format("x", "0 1 4", "x"))
    assert model.states == {"n": ("3", "5"), "x": ("0 - 1", "1 - 4")}


HUGE = {f"x{k}": TABLES["hose"] for k in range(40)}
FAULTS = {
    r"line 9: the row of grass for hose = on and rain = none sums to 0.9": BIF.replace(
        "0.6", "0.5"
    ),
    r"row of grass for hose = on and rain = <5 is missing": BIF.replace("(on, <5) 0.1, 0.9;", ""),
    r"line 11: the row of grass .* is given twice": BIF.replace("(on, <5)", "(off, <5)"),
    r"(?s)line 9: hose has no state On.*Did you mean on": BIF.replace("(on, none)", "(On, none)"),
    r"a row of grass for \(off, none\) has 3 entries": BIF.replace("1, 0;", "1, 0, 0;"),
    r"a row of grass is for the states \(off\)": BIF.replace("(off, none)", "(off)"),
    r"has the entry -0.5": BIF.replace("1, 0;", "1.5, -0.5;"),
    r"'nan' is not a number, in the table of grass": BIF.replace("1, 0;", "nan, 0;"),
    r"grass has the parent rains, which is not a node": BIF.replace("hose, rain", "hose, rains"),
    r"line 2: hose has no table": BIF.replace("probability ( hose )", "//"),
    r"hose has two tables": BIF + "probability (hose) { table 1 0; }",
    r"hose is declared twice": BIF + "variable hose { type discrete [1] { x }; }",
    r"hose has the state on twice": BIF.replace("{ off, on }", "{ on, on }"),
    r"rain is said to have 4 states, but lists 3": BIF.replace("[3]", "[4]"),
    r"cycle: hose -> grass -> hose": BIF.replace("( hose )", "( hose | grass )"),
    r"the text ends before .*, in the part on grass": BIF[:-20],
    r"not in UTF-8": BIF.replace("wet", "w\ufffdt"),
    r"line 1: this is not a Bayes net": "model { x ~ dnorm(0, 1) }",
    r"grass has 10 entries, but needs 2, in each of 6 rows": NET.replace("(0.1 0.9)", ""),
    r"continuous node rain is not a discrete chance": NET.replace("discrete", "continuous"),
    r"the potential of hose has no data": NET.replace("data = (0.75", "model_data = (0.75"),
    r"line 2: the XML has the entity x": XML.replace("<!ELEMENT", '<!ENTITY x "y"><!ELEMENT'),
    r"the XML has the entity far": XML.replace("<!ELEMENT", '<!ENTITY far SYSTEM "f"><!ELEMENT'),
    r"the XML has the entity on": XML.replace("BIF [", 'BIF SYSTEM "f" [').replace(">on", ">&on;"),
    r"line 6: the XML is broken": XML.replace("&lt;", "<"),
    r"hose is a decision node": XML.replace("nature", "decision"),
    r"line 8: the table of hose sums to 1.1": XML.replace("0.25", "0.35"),
    r"grass has 2 by 6 entries": with_grass(table=np.reshape(GRASS, (6, 2)).T),
    r"grass is not a table of numbers": with_grass(table=[[1, 0], [1]]),
    r"(?s)grass has 'parent'.*Did you mean parents": with_grass(parent="rain"),
    r"the states of grass are": with_grass(states={"dry", "wet"}),
    r"over 20,000,000 entries, and that of grass": HUGE | with_grass(parents=[*HUGE], table={}),
    r"the network has no nodes": {},
    r"a list is not a Bayes net": [],
    r"there is no file lawn.bif": "lawn.bif",
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults(message):
    with pytest.raises(gb.GibbousError, match=message):
        gb.Model.from_network(FAULTS[message])


@pytest.mark.parametrize("text", [BIF, NET, XML], ids=["BIF", "NET", "XMLBIF"])
def test_damage_anywhere_is_read_or_reported(text):
    refused = 0
    for k in range(0, len(text), 3):
        for damaged in text[:k], text[:k] + text[k + 2 :]:
            try:
                gb.Model.from_network("\n" + damaged)
            except gb.GibbousError as error:
                refused += bool(str(error))
    assert refused > len(text) / 3


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"Pump": "broken"}, "(?s)no node Pump.*Did you mean pump"),
        ({"pump": 1}, "(?s)pump has no state 1.*running and broken"),
        (["pump"], "the evidence is a list"),
        (
            {"fish": "calm", "oxygen": "enough", "water": "green", "pump": "broken"},
            "probability zero: the tables rule out oxygen = enough, given pump = broken\n",
        ),
    ],
)
def test_bad_evidence(evidence, message):
    with pytest.raises(gb.GibbousError, match=message):
        gb.Model.from_network(POND, evidence)


@pytest.mark.parametrize("method", ["auto", "textbook"])
def test_impossible_evidence_that_propagation_cannot_see(method):
    tables, _ = parities(np.random.default_rng(0), bits=4, checks=1, width=2)
    for k, pair in enumerate(["01", "23", "12", "02"]):
        tables[f"c{k}"] = tables["c0"] | {"parents": [f"b{v}" for v in pair]}
    with pytest.raises(gb.GibbousError, match=r"rule out c3 = 1, given c2 = 1 and c0 = 1\n"):
        gb.Model.from_network(tables, {f"c{k}": 1 for k in range(4)}).sample(method=method)
