"""The ways in which text can spell an id: escaped, quoted for a URL, HTML, SQL or CSV, or cut short."""

import html
import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple
from urllib.parse import unquote

from pipeline.errors import CUT_AT

_Rule = tuple[re.Pattern[str], Callable[[str], str]]

_LONGEST_ESCAPE = 12
_HEX = "[0-9a-fA-F]"
_PAIR = rf"u[dD][89abAB]{_HEX}{{2}}\\+u[dD][c-fC-F]{_HEX}{{2}}"
_ESCAPE = re.compile(rf"\\+(?:{_PAIR}|u{_HEX}{{4}}|U00(?:0{_HEX}|10){_HEX}{{4}}|x{_HEX}{{2}}|[bfnrt])")
_QUOTED_CHARACTER = re.compile(rf"%[0-7]{_HEX}|%[c-fC-F]{_HEX}(?:%[89abAB]{_HEX}){{1,3}}")
_HAS_SPELLINGS = re.compile(r"""[\\%&+'"]""")


def _unescaped(escape: str) -> str:
    characters = re.sub(r"\\+", r"\\", escape).encode().decode("unicode_escape")
    return characters.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")  # joins a pair


_DECODINGS: list[_Rule] = [
    (_QUOTED_CHARACTER, unquote),
    (re.compile(r"&#?\w{1,8};"), html.unescape),
    (_ESCAPE, _unescaped),
]
# These cannot be told from what an id may have itself, so both the id and the text lose the difference.
_BLURRINGS: list[_Rule] = [
    (re.compile(r"\\+"), lambda _: ""),
    (re.compile(r"""(['"])\1+"""), lambda quotes: quotes[0]),
    (re.compile(r"\+"), lambda _: " "),
]


class Reading(NamedTuple):
    """A text with some of its escapes undone."""

    text: str
    spans: list[tuple[int, int]]  # where each character stands in the original

    def by(self, rule: _Rule) -> "Reading":
        pattern, decode = rule
        text, spans = "", []
        done = 0
        for found in pattern.finditer(self.text):
            if (decoded := decode(found[0])) != found[0]:
                text += self.text[done : found.start()] + decoded
                spans += self.spans[done : found.start()] + [self.span(*found.span())] * len(decoded)
                done = found.end()
        return Reading(text + self.text[done:], spans + self.spans[done:])

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where those characters stand in the original."""
        return self.spans[start][0], self.spans[end - 1][1]


def readings(text: str) -> list[Reading]:
    """The text as it is, and each step to its plainest form, which is the same however it was escaped."""
    found = [Reading(text, [(place, place + 1) for place in range(len(text))])]

    def read_on(rule: _Rule) -> bool:
        reading = found[-1].by(rule)
        if is_new := reading.text != found[-1].text:
            found.append(reading)
        return is_new

    while any(map(read_on, _DECODINGS)):
        pass
    for rule in _BLURRINGS:
        read_on(rule)
    return found


def other_spellings(user_id: str) -> set[str]:
    """What has to be looked for in a text's readings, besides the id itself."""
    first_line = user_id.partition("\n")[0]  # all that is shown of a failure in Spark
    forms = {user_id, user_id[:CUT_AT], first_line if first_line.strip() else user_id}
    if _HAS_SPELLINGS.search(user_id):
        forms |= {plain for form in forms if (plain := readings(form)[-1].text).strip()}
    return forms - {user_id}


def cut_values(text: str) -> Iterator[tuple[int, int]]:
    """Where quotes enclose as much as an error shows of a value. The start of any id may stand at its end."""
    openings, closings = ([found.start() for found in re.finditer(quote, text)] for quote in (r'(?<!\w)"', r'"(?!\w)'))
    for opening, closing in product(openings, closings):
        if CUT_AT < closing - opening <= _LONGEST_ESCAPE * CUT_AT + 1:
            value = text[opening + 1 : closing]
            if len(_ESCAPE.sub("?", value)) <= CUT_AT:
                yield opening + 1, closing
