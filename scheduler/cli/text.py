def plain(text: str) -> str:
    """One line that a terminal shows and does not obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(text.split()))
