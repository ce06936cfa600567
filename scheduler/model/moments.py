from datetime import UTC, datetime

_LATEST = datetime(9999, 12, 31, tzinfo=UTC).timestamp()  # a minRuntime meant as "for ever" can end later


def moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(min(timestamp, _LATEST), UTC):%Y-%m-%d %H:%M:%S} UTC"
