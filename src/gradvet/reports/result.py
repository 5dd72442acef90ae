"""The forms that every result has."""

from typing import ClassVar

from ..terms import Verdict
from .document import Document


class Result:
    """A base for frozen dataclasses of plain data, declared with `repr=False`. `kind` names it in JSON."""

    kind: ClassVar[str]

    def document(self) -> Document:
        raise NotImplementedError

    def __str__(self) -> str:
        from .text import render

        return render(self.document())

    def __repr__(self) -> str:
        return str(self)

    def to_json(self) -> str:
        """Strict, versioned JSON text, which `gradvet.from_json` reads back."""
        from .json import dumps

        return dumps(self)

    def to_html(self) -> str:
        """One self-contained page."""
        from .html import page

        return page(self.document())

    def _repr_html_(self) -> str:
        from .html import embedded

        return embedded(self.document())


class Judgement(Result):
    """A result that has a verdict. It is true for a pass alone."""

    verdict: Verdict

    def __bool__(self) -> bool:
        return self.verdict is Verdict.PASS
