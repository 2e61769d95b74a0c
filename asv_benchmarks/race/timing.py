"""How a contender is timed."""

import time

ROUNDS = 7
TURN_SECONDS = 0.02
REST_SECONDS = 0.01
REST_AFTER_BLAS = 0.2  # whose threads spin for far longer than OpenMP's


def turn(call, rest=REST_SECONDS):
    """The best time of one contender's turn, once the last one's threads have stopped spinning."""
    time.sleep(rest)
    times, repeat = [], 1
    while sum(times) * repeat < TURN_SECONDS or (len(times) < 2 and times[0] < 0.05):
        start = time.perf_counter()
        for _ in range(repeat):
            call()
        times.append((time.perf_counter() - start) / repeat)
        if times[-1] < 2e-5 and repeat == 1:
            times, repeat = [], 100
    return min(times)
