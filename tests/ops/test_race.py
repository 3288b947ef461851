from types import SimpleNamespace

from segacil_ext.ops import race


def test_the_fastest_route_leads_and_a_loser_can_come_back(monkeypatch):
    clock, costs = [0], {"a": 3, "b": 1, "c": 2}
    monkeypatch.setattr(race, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    runners = race.Race(list(costs))

    def turns(count):
        for _ in range(count):
            with runners.turn() as route:
                clock[0] += costs[route]
            yield route

    assert "".join(turns(128)) == "abc" + "b" * 60 + "a" + "b" * 63 + "c"
    costs["a"] = 0.5
    assert "".join(turns(66)) == "b" * 63 + "aaa"
