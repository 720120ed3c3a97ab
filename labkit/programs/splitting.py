"""The host side of a preprocessed file, as C++ that any compiler accepts. Every line keeps its number.

A toolkit's header defines each qualifier, such as ``__global__``, as one of the markers below. Then:

    a kernel                       keeps its head, and gets a body that asks the simulator to launch it
    a function for the device      keeps its head, and gets a body that reports the mistake of calling it
    a variable on the device       becomes one on the host, whose address stands for it
    kernel<<<a, b>>>(x)            becomes (labkit::brackets(a, b), kernel(x))

So the C++ compiler itself chooses overloads, deduces templates and converts the arguments.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

KERNEL, DEVICE, HOST, MANAGED, ON_CHIP = (
    f"__labkit_{name}__" for name in ("kernel", "device", "host", "managed", "on_chip")
)

_MARKER = r"\b__labkit_(?:kernel|device|host|managed|on_chip)__\b"
_LINE_MARKER = r"^[ \t]*\#[^\n]*"
_LITERAL = r"""R"([^(\s"]{0,16})\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|\b\d[\w.']*|'(?:\\.|[^'\\\n])+'"""
_SEARCH = re.compile(rf"{_LITERAL}|{_LINE_MARKER}|\boperator\s*<<|(?P<marker>{_MARKER})|(?P<launch><<[ \t]*<)", re.M)
_TOKEN = re.compile(rf"{_LITERAL}|(?P<skipped>{_LINE_MARKER})|\w+|::|->|\.\.\.|>>[ \t]*>|\S", re.M)
_OPENING, _CLOSING = "([{", ")]}"
_TAKE_BRACKETS = {"__attribute__", "alignas", "decltype", "noexcept", "__typeof__", "sizeof"}
"""Words after which round brackets are no list of parameters."""
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "struct", "class", "enum", "typename", "...", ON_CHIP}
_TYPE_WORDS = {"bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "void"}


@dataclass
class Token:
    """A word or a sign, or a pair of brackets with all that is inside."""

    text: str
    start: int
    end: int
    inside: list[Token] = field(default_factory=list)

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()


@dataclass
class HostSide:
    text: str
    kernels: list[str]
    """The names of those that are not templates."""


def host_side(text: str, file: int) -> HostSide:
    """``file`` is the number by which the simulator knows the file."""
    return _Splitter(text, file).run()


def _tokens(text: str, position: int) -> Iterator[Token]:
    """From this position to the end of the brackets that hold it."""
    open_pairs: list[Token] = []
    for match in _TOKEN.finditer(text, position):
        token = Token(match[0], *match.span())
        if match["skipped"]:
            continue
        if token.text in _OPENING:
            open_pairs.append(token)
            continue
        if token.text in _CLOSING:
            if not open_pairs:
                return
            token, token.end = open_pairs.pop(), match.end()
        if open_pairs:
            open_pairs[-1].inside.append(token)
        else:
            yield token


def _separated(tokens: list[Token]) -> list[list[Token]]:
    """Declarations that have commas between them, each without its initialiser or its templates' arguments."""
    parts: list[list[Token]] = [[]]
    depth, is_initialiser = 0, False
    for token in tokens:
        if token.text == "," and depth <= 0:
            parts.append([])
            depth, is_initialiser = 0, False
        elif token.text == "<" or token.text.startswith(">"):
            depth += token.text.count("<") - token.text.count(">")
        elif depth <= 0 and token.text == "=":
            is_initialiser = True
        elif depth <= 0 and not is_initialiser:
            parts[-1].append(token)
    return [part for part in parts if part]


def _declared_name(declaration: list[Token], *, has_type: bool = True) -> str:
    """It is "" for a parameter that has no name."""
    words: list[str] = []
    for before, token in zip([None, *declaration], declaration, strict=False):
        if token.text == "(" and before and before.text in _TAKE_BRACKETS:
            words[-1:] = ["type"] * (before.text in ("decltype", "__typeof__"))
        elif token.text == "(" and token.inside and token.inside[0].text in "*&":
            return _declared_name(token.inside, has_type=False)
        elif token.text not in _QUALIFIERS and token.text not in _OPENING:
            words.append(token.text)
    is_named = len(words) > has_type and words[-1].isidentifier() and words[-2:-1] != ["::"]
    return words[-1] if is_named and words[-1] not in _TYPE_WORDS else ""


class _Splitter:
    def __init__(self, text: str, file: int) -> None:
        self._text, self._file = text, file
        self._edits: list[tuple[int, int, str]] = []
        self._kernels: list[str] = []

    def run(self) -> HostSide:
        text, position = self._text, 0
        while match := _SEARCH.search(text, position):
            position = match.end()
            if match["marker"]:
                position = self._declaration(match.start()) or position
            elif match["launch"]:
                self._launch(*match.span())
        pieces, position = [], 0
        for start, end, new in sorted(self._edits, key=lambda edit: edit[:2]):
            line_ends = re.findall(rf"\n|{_LINE_MARKER}", text[start:end], re.M)
            pieces += [text[position:start], new, *line_ends]
            position = end
        plain = re.sub(_MARKER, "", "".join([*pieces, text[position:]]))
        # A qualifier may stand for ``inline``, and g++ refuses the word twice.
        return HostSide(re.sub(r"\binline(?=\s+(static\s+)?inline\b)", "", plain), self._kernels)

    def _declaration(self, marker: int) -> int | None:
        """Gives the position from which to search on."""
        head: list[Token] = []
        parameters, initialises_members = None, False
        for token in _tokens(self._text, marker):
            before = head[-1] if head else token
            is_members = initialises_members and (before.is_name or before.text == ">")
            if token.text == "{" and (parameters or before.text == DEVICE) and not is_members:
                return self._function(head, parameters, token)
            if token.text == ";":
                return None if parameters else self._variables(head, token)
            words = {each.text for each in head}
            if token.text == "(" and not parameters and before.text not in _TAKE_BRACKETS:
                parameters = token if "operator" in words or "=" not in words else None
            initialises_members |= token.text == ":" and parameters is not None
            head.append(token)
        return None

    def _lead(self, head: list[Token]) -> list[Token]:
        """What stands before a declaration's first marker."""
        start = max(self._text.rfind(sign, 0, head[0].start) for sign in ";{}") + 1
        return list(_tokens(self._text[start : head[0].start], 0))

    def _function(self, head: list[Token], parameters: Token | None, body: Token) -> int:
        lead = self._lead(head)
        words = {each.text for each in (*lead, *head)}
        if KERNEL in words and parameters:
            self._edits.append((body.start, body.end, self._kernel_body(lead, head, parameters)))
        elif HOST in words or "constexpr" in words:
            return body.start
        else:
            self._edits.append((body.start, body.end, "{ labkit::device_only(); }"))
        return body.end

    def _kernel_body(self, lead: list[Token], head: list[Token], parameters: Token) -> str:
        words = [each.text for each in lead]
        template = lead[words.index("template") + 2 :] if "template" in words else []
        if "template" not in words:
            self._kernels.append(head[head.index(parameters) - 1].text)
        is_specialisation = bool(template) and template[0].text == ">"
        count = 0 if is_specialisation else len(_separated(template))
        arguments = [str(self._file), "__builtin_LINE()", "__func__", "__PRETTY_FUNCTION__", str(count)]
        for each in _separated(parameters.inside):
            if [token.text for token in each] != ["void"]:
                pack = "..." * any(token.text == "..." for token in each)
                arguments.append((_declared_name(each) or "labkit::unnamed") + pack)
        return f"{{ labkit::kernel({', '.join(arguments)}); }}"

    def _variables(self, head: list[Token], end: Token) -> int | None:
        words = {each.text for each in (*self._lead(head), *head)}
        if words & {"extern", "template", "typedef"}:
            return None
        if "static" not in words:  # Each file has its own.
            self._edits.append((head[0].start, head[0].start, "static "))
        if ON_CHIP not in words:
            names = (_declared_name(each, has_type=False) for each in _separated(head))
            records = (
                f' static labkit::Variable __labkit_at_{name}({self._file}, "{name}", &{name}, sizeof {name},'
                f" {int(MANAGED in words)});"
                for name in filter(None, names)
            )
            self._edits.append((end.end, end.end, "".join(records)))
        return end.end

    def _launch(self, start: int, end: int) -> None:
        tokens = _tokens(self._text, end)
        closing = next((each for each in tokens if each.text.startswith(">>") or each.text == ";"), None)
        arguments = next(tokens, None)
        if closing and closing.text != ";" and arguments and arguments.text == "(":
            callee = self._callee_before(start)
            self._edits += [
                (callee, start, "(labkit::brackets("),
                (start, end, ""),
                (closing.start, closing.end, f"), {_on_one_line(self._text[callee:start])}"),
                (arguments.end, arguments.end, ")"),
            ]

    def _callee_before(self, end: int) -> int:
        """Where a kernel's name starts, with its namespaces and its template's arguments."""
        offset = max(self._text.rfind(sign, 0, end) for sign in ";{}") + 1
        tokens = [each for each in _TOKEN.finditer(self._text[offset:end]) if not each["skipped"]]
        angles = brackets = 0
        for position in reversed(range(len(tokens))):
            word, before = tokens[position][0], tokens[position - 1][0] if position else ""
            brackets += (word in ")]") - (word in "([")
            angles += 0 if brackets or word == "->" else word.count(">") - word.count("<")
            joined = before in ("::", ".", "->") or word in ("<", "[", ".", "->")
            if not (angles or brackets or joined or (word == "::" and re.fullmatch(r"(?!else|do)\w+|>", before))):
                return offset + tokens[position].start()
        return offset


def _on_one_line(text: str) -> str:
    return " ".join(re.sub(_LINE_MARKER, "", text, flags=re.M).split())
