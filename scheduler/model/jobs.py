from msgspec import Struct


class Job(Struct, frozen=True, gc=False):
    """What a Job knows and its pods do not show."""

    uid: str
    namespace: str
    name: str
    created: float
    finished: int = 0  # of the pods that it runs at once, how many it will never create again
    size: int = 0  # how many pods it runs at once
    has_moved_on: bool = False  # it creates new pods as others succeed, and some have
    fails_on_exit: bool = False  # its podFailurePolicy could fail it for the exit code of an evicted pod
    ready: int = 0  # the pods that its controller has seen become ready
