import msgspec


class View(msgspec.Struct, rename="camel"):
    """Its fields are the JSON output."""
