from xeforge.runtime.inside.timing import in_contention


def test_a_config_is_dropped_only_if_it_is_slow_on_every_launch_that_it_tunes():
    # The second launch has two configs, so the later numbers repeat its last.
    times = {0: (1.0, 9.0), 1: (5.0, 1.0), 2: (5.0, 1.0), 3: (1.2, 1.0)}
    assert in_contention(times, {0: [0, 1], 1: [0, 1], 2: [0], 3: [0]}) == [0, 1, 3]
    assert in_contention({0: (1.0,)}, {0: []}) == [0]
