"""Users' text, on its way to a terminal."""


def printable(text: str) -> str:
    """With whatever a terminal would act on spelled out."""
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)
