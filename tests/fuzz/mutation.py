"""Small changes to a valid text. Most keep its grammar, so that they reach past the parser."""

import functools
import re

# A size is small, or else past every limit: one in between would be slow by right.
NUMBERS = ["0", "1", "2", "3", "5", "-1", "0.5", "1.5", "1e-320", "1e12", "1e308", "1e999"]
NUMBERS += ["2147483648", "4294967297", "9" * 20, "1" * 400]
# The last stands for a byte that is not UTF-8.
ODD_SIGNS = [*"\0\t\n\r\x0b\x1c\x85\xa0\u2028\ufeff\ufffd\\\"'`%$#&{}[]()<>²½٣éİςﬁ😀\udce9"]
OPERATORS = ["+", "-", "*", "/", "^", "<", "==", ":", ","]
_TOKEN = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?|\\?[^\W\d]\w*(?:\.\w+)*|<-|->|--|\.\.|\s+|.", re.S)


@functools.lru_cache(maxsize=1024)
def _tokens(text):
    return tuple(_TOKEN.findall(text))


def _is_value(token):
    return token[-1:].isalnum()


def _phrase(rng, tokens):
    """Where a random value is, with its arguments or subscripts, or a bracket with its contents."""
    starts = [k for k, x in enumerate(tokens) if _is_value(x) or x in "([{"]
    start, depth = rng.choice(starts or [0]), 0
    for k in range(start, len(tokens)):
        depth += (tokens[k] in "([{") - (tokens[k] in ")]}")
        if depth <= 0 and tokens[k + 1 : k + 2] not in (("(",), ("[",)):
            return slice(start, k + 1)
    return slice(start, len(tokens))


def mutated(rng, text, donor, words, kin):
    """One change. `donor` lends pieces, and `kin` has the groups of names that can stand for each.

    Its first group is the functions.
    """
    tokens, others = _tokens(text) or ("",), _tokens(donor)
    k = rng.randrange(len(tokens))
    gap, run, phrase = slice(k, k), slice(k, k + rng.randint(1, 6)), _phrase(rng, tokens)
    own, lent = "".join(tokens[phrase]), "".join(others[_phrase(rng, others)])
    match rng.randrange(15):
        case 0:
            place, new = run, ""
        case 1:
            place, new = gap, "".join(tokens[run]) * rng.choice([1, 1, 2, 70])
        case 2:
            place, new = slice(k, None), "".join(others[rng.randrange(len(others) + 1) :])
        case 3:
            place, new = gap, rng.choice(ODD_SIGNS)
        case 4:
            place, new = gap, rng.choice(words)
        case 5:
            place, new = slice(k, k + 1), rng.choice(words)
        case 6:
            place, new = phrase, rng.choice(NUMBERS)
        case 7:
            place, new = phrase, lent
        case 8:
            place, new = phrase, "".join(tokens[_phrase(rng, tokens)])
        case 9:
            place, new = phrase, rng.choice(OPERATORS).join(rng.sample([own, lent], 2))
        case 10 if kin:
            functions = next(iter(kin.values()))[0]
            arguments = [own, *rng.choices([own, lent, *NUMBERS[:8]], k=rng.choice([0, 0, 1, 2]))]
            place, new = phrase, f"{rng.choice(functions)}({', '.join(arguments)})"
        case 11 | 12 if known := [n for n, x in enumerate(tokens) if x in kin]:
            k = rng.choice(known)
            place, new = slice(k, k + 1), rng.choice(rng.choice(kin[tokens[k]]))
        case 13 if ends := [n for n, x in enumerate(tokens) if x in "])"]:
            k = rng.choice(ends)
            place, new = slice(k, k), rng.choice([",", ",1", ":2", "[1]", "[]", f",{lent}"])
        case _:
            k = rng.choice([n for n, x in enumerate(tokens) if x[:1].isdigit()] or [k])
            place, new = slice(k, k + 1), rng.choice(NUMBERS)
    changed = list(tokens)
    changed[place] = [new]
    return "".join(changed)
