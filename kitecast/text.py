"""Users' text, on its way to a terminal."""

from unicodedata import category


def printable(text: str) -> str:
    """With whatever a terminal would act on spelled out."""
    return "".join(one if one.isprintable() or category(one) == "Zs" else ascii(one)[1:-1] for one in text)
