from msgspec import Struct


class GangKey(Struct, frozen=True, cache_hash=True):
    namespace: str
    name: str
    # Set where the gang is a controller, so that a Job recreated under its old name is a new gang.
    controller: str = ""


class Membership(Struct, frozen=True, cache_hash=True):
    """What one pod says about its gang. A minimum of 0 was not declared."""

    gang: GangKey
    minimum: int = 0
    role: str = ""
    role_minimum: int = 0
    controller: str = ""  # its UID
    controller_name: str = ""  # with its kind
    run: str = ""  # once bound: tells the members that ran together from other runs under the same name
    is_elastic: bool = False  # once bound: it came on top of the minimum. Creation times are too coarse to tell
