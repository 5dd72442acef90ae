"""The phrases that several kinds of result share."""

from collections.abc import Mapping, Sequence

LISTED = 4  # items that one line names


def relative(size: float) -> str:
    """A relative size: a percentage down to 0.1%."""
    if 1e-3 <= size < 100:
        return f"{float(f'{100 * size:.2g}'):g}%"
    return f"{size:.1e}".replace("e-0", "e-").replace(".0e", "e")


def number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value + 0.0:.{digits}g}"


def listed(items: Sequence[str], separator: str = ", ") -> str:
    rest = len(items) - LISTED
    return separator.join(items[:LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def entry(path: str, index: Sequence[int] | None) -> str:
    return path + (f"[{', '.join(map(str, index))}]" if index else "")


def composed(mode: str, inner: Sequence[str]) -> str:
    """Such as "reverse over forward", for the gradient of a tangent."""
    return " over ".join((mode, *reversed(inner)))


def counted(counts: Mapping[str, int], size: int) -> str:
    """Of an input's entries, by a phrase that completes "entries that"."""
    return "; ".join(f"entries that {why} ({count:,} of {size:,})" for why, count in counts.items() if count)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")


def remarks(unchecked: Mapping[str, str], notes: Sequence[str]) -> list[tuple[str, str]]:
    return [("unchecked", f"{path}: {why}") for path, why in unchecked.items()] + [("note", note) for note in notes]
