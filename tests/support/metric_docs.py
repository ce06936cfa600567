"""The table in docs/metrics.md. Run as a module, it rewrites that table."""

import re

from scheduler.telemetry.catalogue import CATALOGUE, PREFIX
from tests.support.helm import ROOT

PAGE = ROOT / "docs" / "metrics.md"


def current_page():
    rows = [f"| `{PREFIX}`… | Type | Labels | Measures |", "|---|---|---|---|"]
    for metric in CATALOGUE:
        rows.append(
            f"| `{metric.name.removeprefix(PREFIX)}` | {metric.kind} | {', '.join(metric.labels)} | {metric.help} |"
        )
    before, after = re.split(rf"\| `{PREFIX}`….*\n(?:\|.*\n)*", PAGE.read_text())
    return before + "\n".join(rows) + "\n" + after


if __name__ == "__main__":
    PAGE.write_text(current_page())
