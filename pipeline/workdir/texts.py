"""Takes erased users out of the free text that the workdir has stored."""

import re

from pipeline.errors import InputError
from pipeline.records import Record
from pipeline.workdir.erasures import Erasures, Redact
from pipeline.workdir.folder import Folder
from pipeline.workdir.ledger import HOLD_FILE, Ledger
from pipeline.workdir.reports import Reports
from pipeline.workdir.scratch import Replies
from pipeline.workdir.surveys import Surveys

_CLEARED = "served/texts.json"
_FOLDERS_WITH_TEXT = ("served", "reports", "replies", "surveys")
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"?')


class _Cleared(Record):
    erased_through: int


class Texts:
    """Whoever stores new text redacts it, so what is stored has to be searched only once for each erasure."""

    def __init__(self, folder: Folder, erasures: Erasures) -> None:
        self._folder, self._erasures = folder, erasures

    def obeyed(self) -> int:
        """The stamp of the erasures that no text needs to be searched for."""
        cleared = self._folder.read_if_sound(_CLEARED, _Cleared)
        return cleared.erased_through if cleared else 0

    def clear(self) -> None:
        """Redact every text but that of a hold in force, which Redis has too, and which the caller has seen to."""
        obeyed, stamp = self.obeyed(), self._erasures.commit_stamp()
        if obeyed != stamp:
            self._erasures.write_redacted(self._redact, obeyed)
            self._folder.write_record(_CLEARED, _Cleared(erased_through=stamp))

    def _redact(self, redact: Redact) -> None:
        Reports(self._folder, self._erasures).redact(redact)
        Surveys(self._folder, self._erasures).redact(redact)
        Replies(self._folder, self._erasures).redact(redact)
        self._redact_void_hold(redact)
        for draft in (draft for folder in _FOLDERS_WITH_TEXT for draft in self._folder.drafts(folder)):
            if _names_a_user(self._text_of(draft), redact):
                self._folder.delete(draft)

    def _redact_void_hold(self, redact: Redact) -> None:
        """Delete a lifted hold that names a user. A damaged one is only redacted, since it still stops rounds."""
        text = self._text_of(HOLD_FILE)
        try:
            if text and Ledger(self._folder).hold() is None and _names_a_user(text, redact):
                self._folder.delete(HOLD_FILE)
        except InputError:
            if redact(text) != text:
                self._folder.write(HOLD_FILE, redact(text).encode())

    def _text_of(self, file: str) -> str:
        return (self._folder.read(file) or b"").decode(errors="replace")


def _names_a_user(json_text: str, redact: Redact) -> bool:
    """Whether any string does, in JSON that may be cut off anywhere."""
    strings = (string.replace('\\"', '"') for string in _JSON_STRING.findall(json_text))
    return any(redact(string) != string for string in strings)
