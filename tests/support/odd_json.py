"""Objects that the API server stores, and that a Python parser refuses."""

import msgspec

# Past the limit of every version of Python, and within that of the API server, which is 10,000 in all.
DEPTH = 9_990
NOT_UTF8 = msgspec.Raw(b'{"f:\xff":{}}')
YEAR_ZERO = "0000-01-01T00:00:00Z"


def nested(depth=DEPTH):
    return msgspec.Raw(b'{"f:a":' * depth + b"{}" + b"}" * depth)


def managed(manifest, fields):
    """With these managedFields, which anyone who may create the object may set."""
    entry = {"manager": "odd", "operation": "Update", "apiVersion": manifest["apiVersion"], "fieldsType": "FieldsV1"}
    return manifest | {"metadata": manifest["metadata"] | {"managedFields": [entry | {"fieldsV1": fields}]}}


def made_up_resources(prefix, count=60):
    """Extended resources with about the longest names that the API server takes."""
    domain = ".".join(["d" * 59] * 4)
    return {f"{domain}/{prefix}-{index}-".ljust(len(domain) + 64, "x"): 1 for index in range(count)}
