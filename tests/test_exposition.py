import asyncio

from prometheus_client import CollectorRegistry, Counter, generate_latest

from scheduler.telemetry.exposition import expose


def test_other_work_goes_on_during_a_scrape_and_does_not_show_in_it():
    registry = CollectorRegistry()
    *_, last = (Counter(name, "", registry=registry) for name in "abc")
    before = generate_latest(registry)

    async def scrape():
        asyncio.get_running_loop().call_soon(last.inc)
        return await expose(registry), generate_latest(registry)

    during, after = asyncio.run(scrape())
    assert before == during != after
