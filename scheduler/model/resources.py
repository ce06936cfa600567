"""Amounts of resources as exact integers: millicores for CPU, and whole units for everything else."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

CPU = "cpu"
PODS = "pods"

# Sorted and immutable, so that equal requests hash alike and can be shared.
Amounts = tuple[tuple[str, int], ...]
Totals = dict[str, int]

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"E": 18, "P": 15, "T": 12, "G": 9, "M": 6, "k": 3, "": 0, "m": -3, "u": -6, "n": -9}
_QUANTITY = re.compile(r"\+?(\d+\.?\d*|\.\d+)(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)
# Amounts saturate far past any real one, so that "1e999999999" is never computed and every amount fits a float.
_LARGEST_POWER = 100
_LARGEST: int = 10**_LARGEST_POWER


@lru_cache(maxsize=8192)
def parse_thousandths(quantity: str) -> int:
    """A Kubernetes quantity in thousandths of its unit, rounded up."""
    match = _QUANTITY.fullmatch(quantity)
    if not match:
        raise ValueError(f"{quantity[:40]!r} is not a quantity such as 8, 500m or 64Gi")
    number, exponent, suffix = match.groups()
    power = int(max(-_LARGEST_POWER, min(float(exponent or _DECIMAL.get(suffix, 0)), _LARGEST_POWER)))
    value = Fraction(min(Decimal(number), Decimal(_LARGEST))) * _BINARY.get(suffix, 1) * Fraction(10) ** power
    return math.ceil(min(value, Fraction(_LARGEST)) * 1000)


def from_thousandths(resource: str, thousandths: int) -> int:
    return thousandths if resource == CPU else -(-thousandths // 1000)


def parse_totals(quantities: Mapping[str, str | int]) -> Totals:
    return {name: from_thousandths(name, parse_thousandths(str(text))) for name, text in quantities.items()}


def to_quantity(resource: str, amount: int) -> str:
    """The shortest exact spelling that Kubernetes reads back."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and _is_bytes(resource):
        for suffix, size in _BINARY.items():
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def to_quantities(totals: Totals) -> dict[str, str]:
    return {resource: to_quantity(resource, amount) for resource, amount in totals.items()}


def to_readable(resource: str, amount: int) -> str:
    """Like `to_quantity`, but rounds byte counts to what a person can take in."""
    if _is_bytes(resource):
        for suffix, size in _BINARY.items():
            if amount >= size:
                return f"{amount / size:.4g}{suffix}"
    return to_quantity(resource, amount)


def describe(resource: str, amount: int) -> str:
    return f"{to_readable(resource, amount)} {resource}"


def in_base_units(resource: str, amount: int) -> float:
    return amount / 1000 if resource == CPU else float(amount)


def add(totals: Totals, amounts: Iterable[tuple[str, int]], times: int = 1) -> None:
    """Add in place. Entries that reach zero go, so that an emptied total equals a new one."""
    for resource, amount in amounts:
        if total := totals.get(resource, 0) + amount * times:
            totals[resource] = total
        else:
            totals.pop(resource, None)


def add_under(ledger: dict[str, Totals], key: str, amounts: Iterable[tuple[str, int]], times: int) -> None:
    """Add to one entry of a ledger, which keeps no empty entries."""
    totals = ledger.setdefault(key, {})
    add(totals, amounts, times)
    if not totals:
        del ledger[key]


def shortfall(room: Totals, requests: Iterable[tuple[str, int]]) -> Totals:
    return {name: amount - room.get(name, 0) for name, amount in requests if amount > room.get(name, 0)}


def is_device(resource: str) -> bool:
    """An extended resource, such as a GPU."""
    return "/" in resource


def _is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
