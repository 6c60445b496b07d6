"""Plain text and LaTeX as one stream of tokens. The declared names decide what a word means."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Collection

from lark import Token

from gibbous.errors import GibbousError, Span, listing
from gibbous.read.density.functions import CONSTANTS, FUNCTIONS, INDICATORS, REDUCTIONS

DEEPEST = 30  # Brackets within brackets.
_LONGEST_RUN = 40  # Of letters that are tried as a product.

_LAYOUT = re.compile(
    r"\s+|[$&~]|\\[\\,;:! \[\]()]|\\(?:begin|end)\{(?:equation|align|aligned|gather|split)\*?\}"
    r"|\\(?:left|right|[bB]igg?[lr]?|displaystyle|limits|q?quad|nonumber)(?![A-Za-z])"
    r"|\.(?=[\s$]*(?:\\\]|\\end\{\w+\*?\})?\s*$)"
)
_NUMBER = re.compile(r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_PLAIN_WORD = re.compile(r"[^\W\d_]\w*(?:\.\w+)*")
_LATEX_WORD = re.compile(
    r"\\(?:math[a-z]+|text[a-z]*|operatorname|boldsymbol)\s*(?:\{\s*\\?(\w+)\s*\}|(1))"
    r"|\\([A-Za-z]+)|([^\W\d_]+)"
)
_ACCENT = re.compile(r"\\(bar|hat|tilde)\s*(?:\{\\?(\w+)\}|\\?([A-Za-z]+))")
_SUFFIX = re.compile(r"_(?:\{\s*\\?([\w,]+)\s*\}|\\([A-Za-z]+)|(\w))|([0-9]+)")
_COUNTER = re.compile(r"(?:sum|prod)(?:\\limits)?_\{?\s*([A-Za-z])|\bfor\s+(\w+)\s+in\b")
_INTERVAL = re.compile(r"_\{?(?:\\left)?[\[(][^<>=]*?,")
_SIGN = re.compile(r"\\[A-Za-z]+|\\[{}]|\*\*|\.\.|[<>=!]=|.", re.DOTALL)
_SIGNS = {
    sign: (kind, meaning)
    for kind, meaning, signs in (
        ("SIGN", "+", "+"),
        ("SIGN", "-", "-"),
        ("TIMES", "*", r"* · ⋅ \cdot \times"),
        ("TIMES", "/", "/"),
        ("COMPARE", "<", r"< \lt"),
        ("COMPARE", ">", r"> \gt"),
        ("COMPARE", "<=", r"<= ≤ \le \leq \leqslant"),
        ("COMPARE", ">=", r">= ≥ \ge \geq \geqslant"),
        ("COMPARE", "==", "= =="),
        ("COMPARE", "!=", r"!= ≠ \ne \neq"),
        ("OPEN", "(", "("),
        ("OPEN", "[", "["),
        ("OPEN", "{", r"{ \{"),
        ("CLOSE", ")", ")"),
        ("CLOSE", "]", "]"),
        ("CLOSE", "}", r"} \}"),
        ("BAR", "|", r"| \vert \lvert \rvert"),
        ("NAME", "inf", "∞"),
        ("_COMMA", ",", ","),
        ("_RANGE", "..", ".. :"),
        ("_POWER", "^", "^ **"),
        ("_BELOW", "_", "_"),
        ("_BANG", "!", "!"),
        ("_CHOOSE", "choose", r"\choose"),
        ("_FRACTION", "frac", r"\frac \dfrac \tfrac"),
        ("_BINOMIAL", "binom", r"\binom \dbinom \tbinom"),
    )
    for sign in signs.split()
}
_TAKES_TWO = ("_FRACTION", "_BINOMIAL")
_ENDS_A_VALUE = ("NUMBER", "NAME", "CLOSE", "_BANG")


@functools.lru_cache(maxsize=4096)
def spelled(word: str) -> str:
    """Spell Greek letters out, so that a letter, its LaTeX command and its name are one word."""

    def letter(match: re.Match[str]) -> str:
        _, case, *_, name = unicodedata.name(match[0]).lower().replace("lamda", "lambda").split()
        return name if case == "small" else name.capitalize()

    return re.sub("[α-ωΑ-ΡΣ-Ω]", letter, re.sub(r"^var(?=epsilon|theta|phi|rho)", "", word))


def tokens(span: Span, names: Collection[str]) -> list[Token]:
    """Split a formula into tokens, given the names that are declared."""
    return _Lexer(span, names).run()


class _Lexer:
    def __init__(self, span: Span, names: Collection[str]) -> None:
        self._source, self._text, self._at = span.source, span.source.text[: span.stop], span.start
        self._is_latex = bool(re.search(r"\\|[\^_]\{", span.text))
        counters = [a or b for a, b in _COUNTER.findall(span.text)]
        self._names = {spelled(name): name for name in (*counters, *names)}
        self._tokens: list[Token] = []
        self._open: list[Token] = []

    def run(self) -> list[Token]:
        while self._skip_layout() < len(self._text):
            sign = self._next(_SIGN)
            assert sign
            if number := self._next(_NUMBER):
                self._number(number)
            elif sign[0] in _SIGNS:
                self._sign(sign)
            elif word := self._next(_LATEX_WORD if self._is_latex else _PLAIN_WORD):
                (self._latex_word if self._is_latex else self._plain_word)(word)
            else:
                cure = "Write a formula, and give the supports separately, in variables."
                raise self._error(f"{sign[0]!r} has no meaning in a density", sign.end(), cure)
        if self._open:
            bracket = self._open[-1]
            self._at = bracket.start_pos or 0
            raise self._error(f"this '{bracket}' is never closed", self._at + 1, "Close it.")
        return self._tokens

    def _next(self, pattern: re.Pattern[str], at: int | None = None) -> re.Match[str] | None:
        return pattern.match(self._text, self._at if at is None else at)

    def _after_layout(self, at: int) -> int:
        while layout := self._next(_LAYOUT, at):
            at = layout.end()
        return at

    def _skip_layout(self) -> int:
        self._at = self._after_layout(self._at)
        return self._at

    def _error(self, cause: str, stop: int, cure: str) -> GibbousError:
        return GibbousError(cause, Span(self._source, self._at, stop), cure)

    def _emit(self, kind: str, value: str, stop: int) -> None:
        self._tokens.append(Token(kind, value, self._at, 1, 1, 1, 1, stop))
        self._at = stop

    def _ahead(self, at: int) -> str:
        """Return the meaning of the next sign."""
        sign = self._next(_SIGN, self._after_layout(at))
        return _SIGNS.get(sign[0], ("", ""))[1] if sign else ""

    def _number(self, number: re.Match[str]) -> None:
        if self._tokens and self._tokens[-1].type in _TAKES_TWO and number[0].isdigit():  # \frac12
            self._emit("NUMBER", number[0][0], self._at + 1)
        elif number[0] == "1" and self._ahead(number.end()) == "_":
            self._indicator(number.end())
        else:
            self._emit("NUMBER", number[0], number.end())

    def _sign(self, sign: re.Match[str]) -> None:
        kind, meaning = _SIGNS[sign[0]]
        last = self._tokens[-1] if self._tokens else Token("", "")
        if kind == "BAR":
            kind = "CLOSE" if self._open[-1:] == ["|"] and last.type in _ENDS_A_VALUE else "OPEN"
        follows_a_name = last.type == "NAME" and last.end_pos == self._at
        if meaning == "[" and follows_a_name and not self._is_latex:
            self._emit("_BELOW", "_", self._at)
        if kind == "CLOSE":
            if not self._open:
                raise self._error(f"this '{meaning}' closes nothing", sign.end(), "Remove it.")
            self._open.pop()
        if kind == "OPEN" and len(self._open) == DEEPEST:
            cause = f"brackets are nested more than {DEEPEST} deep"
            raise self._error(cause, sign.end(), "Simplify the formula.")
        self._emit(kind, meaning, sign.end())
        if kind == "OPEN":
            self._open.append(self._tokens[-1])

    def _plain_word(self, match: re.Match[str]) -> None:
        word = spelled(match[0])
        stem, _, below = match[0].partition("_")
        if word not in self._names and below and spelled(stem) in (*self._names, *REDUCTIONS):
            self._word(spelled(stem), self._at + len(stem))
        elif word in ("for", "in") and word not in self._names:
            self._emit(f"_{word.upper()}", word, match.end())
        elif not self._is_known(word) and (products := self._products(word)):
            cure = f"If it is a product, write {' * '.join(products[0])}. If not, declare it."
            cause = f"{match[0]} is ambiguous: it is not declared, but might be a product"
            raise self._error(cause, match.end(), cure)
        else:
            self._word(word, match.end())

    def _latex_word(self, match: re.Match[str]) -> None:
        styled, one, command, run = match.groups()
        word = spelled(styled or one or command or run)
        if accent := self._next(_ACCENT):
            mark, stem = accent[1], accent[2] or accent[3]
            self._name([stem + mark, f"{stem}_{mark}", f"{stem}.{mark}"], accent.end())
        elif word == "1":
            self._indicator(match.end())
        elif styled in ("for", "if", "and", "where"):
            if self._tokens[-1:] == [","]:
                self._tokens.pop()
            self._emit("_COMMA", ",", match.end())
        elif command == "sqrt" and self._ahead(match.end()) == "[":
            cure = "Write another root as a power, such as x^{1/3}."
            raise self._error("only square roots are read", match.end(), cure)
        elif not run or len(run) == 1 or (word not in self._names and self._is_known(word)):
            self._word(word, match.end())
        elif len(run) > _LONGEST_RUN:
            cause = f"this is a run of more than {_LONGEST_RUN} letters"
            cure = r"Put \cdot between factors, and write a name as \mathrm{name}."
            raise self._error(cause, match.end(), cure)
        else:
            products = self._products(run)
            if len(products) > 1:
                readings = listing((" * ".join(x) for x in products), "or")
                cure = rf"Put \cdot between factors, or write one name as \mathrm{{{run}}}."
                raise self._error(f"{run} is ambiguous: it is {readings}", match.end(), cure)
            first = products[0][0] if products else run[0]
            self._word(spelled(first), self._at + len(first))

    def _is_known(self, word: str) -> bool:
        return any(word in x for x in (self._names, FUNCTIONS, INDICATORS, REDUCTIONS, CONSTANTS))

    def _products(self, run: str) -> list[list[str]]:
        """Return up to two ways to read a run of letters as declared names."""
        ways: list[list[list[str]]] = [[[]]]
        names = {*self._names, "e"}
        longest = len("var") + max(
            map(len, names)
        )  # Spelling out shortens only `varphi` or the like.
        for stop in range(1, min(len(run), _LONGEST_RUN) + 1):
            ends = [k for k in range(max(stop - longest, 0), stop) if spelled(run[k:stop]) in names]
            ways.append([[*way, run[k:stop]] for k in ends for way in ways[k]][:2])
        return ways[-1] if len(run) <= _LONGEST_RUN else []

    def _word(self, word: str, stop: int) -> None:
        ahead = self._ahead(stop)
        is_applied = ahead in ("(", "[", "{")
        if word in self._names or self._suffixed(word, stop):
            # A constant may share its name with a function, as beta and gamma often do.
            if word in FUNCTIONS and self._text.startswith("(", stop):
                count = self._argument_count(stop)
                is_spelled_out = self._text.startswith(word, self._at)
                if count == FUNCTIONS[word].arguments and (count > 1 or is_spelled_out):
                    return self._emit("FUNCTION", word, stop)
        elif word in INDICATORS and (is_applied or ahead == "_"):
            return self._indicator(stop)
        elif word in REDUCTIONS:
            is_call = ahead == "(" and not self._is_latex
            return self._emit("FUNCTION" if is_call else "OPERATOR", word, stop)
        elif word in FUNCTIONS and is_applied:
            return self._emit("FUNCTION", word, stop)
        elif word in ("exp", "log", "ln", "sqrt", "sin", "cos", "tan"):
            return self._emit("OPERATOR", word, stop)
        name, stop = self._suffixed(word, stop) or (word, stop)
        return self._name([name], stop)

    def _suffixed(self, word: str, stop: int) -> tuple[str, int] | None:
        """Find a declared name such as `mu0` or `mu_0`, which LaTeX writes with a subscript."""
        if self._is_latex and (suffix := self._next(_SUFFIX, stop)):
            below = next(filter(None, suffix.groups())).replace(",", "")
            for name in (f"{word}_{below}", word + below, f"{word}.{below}"):
                if name in self._names:
                    return name, suffix.end()
        return None

    def _name(self, spellings: list[str], stop: int) -> None:
        declared = (self._names[word] for word in spellings if word in self._names)
        self._emit("NAME", next(declared, spellings[0]), stop)

    def _argument_count(self, at: int) -> int:
        depth, count = 0, 1
        for sign in self._text[at:]:
            depth += (sign in "([{") - (sign in ")]}")
            count += sign == "," and depth == 1
            if not depth:
                break
        return count

    def _indicator(self, stop: int) -> None:
        stop = self._after_layout(stop)
        kind = "_WITHIN" if self._next(_INTERVAL, stop) else "FUNCTION"
        self._emit(kind, "I", stop + self._text.startswith("_", stop))
