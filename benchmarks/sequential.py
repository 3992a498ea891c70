"""How often `promote --if-better` promotes a version that is no better, and how soon a better one.

Run: python -m benchmarks.sequential [TRIALS]
"""

import sys

import numpy as np

from fitserve.evaluation.sequential import sequential_test

CASES, LOOKS = 3000, 60


def log_losses(random, champion, challenger):
    """Each version sees the true log-odds through noise of the given size."""
    odds = 1.5 * random.normal(size=CASES)
    signs = np.where(random.logistic(size=CASES) < odds, 1, -1)
    noises = (champion, challenger)
    return [np.logaddexp(0, -signs * random.normal(odds, noise)) for noise in noises]


def squared_errors(random, champion, challenger):
    """The target's noise is Student's t with 2.5 degrees, so a loss has no finite variance."""
    noise = random.standard_t(2.5, CASES)
    return [random.normal(noise, size) ** 2 for size in (champion, challenger)]


def skewed(random):
    """A log-normal target. One is too high and the other as much too low, which wins most rows."""
    truth, mean = random.lognormal(0, 1.5, CASES), np.exp(1.5**2 / 2)
    return [(truth - mean * share) ** 2 for share in (1.8, 0.2)]


def blunders(random, times):
    """A fifth better on most rows, which rare rows at so many mean losses make up for."""
    champion = random.exponential(size=CASES)
    return champion, 0.8 * champion + times * (random.random(CASES) < 0.2 / times)


NO_BETTER = {
    "Two classes": lambda random: log_losses(random, 1, 1),
    "Squared errors with no finite variance": lambda random: squared_errors(random, 2, 2),
    "A log-normal target, on which it wins most rows": skewed,
    "Rare blunders of 20 mean losses": lambda random: blunders(random, 20),
}
BEYOND_THE_BOUND = {"Rare blunders of 50 mean losses": lambda random: blunders(random, 50)}
BETTER = {
    "Two classes, log loss 14% lower": lambda random: log_losses(random, 1, 0),
    "Squared errors, 41% lower": lambda random: squared_errors(random, 2, 0.5),
}


def promoted_after(champion, challenger):
    """The cases at the first look that promotes it, or None."""
    looks = range(CASES // LOOKS, CASES + 1, CASES // LOOKS)
    return next((n for n in looks if sequential_test(champion[:n], challenger[:n]).is_better), None)


def promotions(losses, trials):
    ends = (promoted_after(*losses(np.random.default_rng(seed))) for seed in range(trials))
    return [end for end in ends if end]


def main(trials):
    print("| The challenger | Losses | Promoted | Median outcomes |\n| --- | --- | ---: | ---: |")
    for kind, scenarios in (("No better", NO_BETTER | BEYOND_THE_BOUND), ("Better", BETTER)):
        for name, losses in scenarios.items():
            ends = promotions(losses, trials)
            median = f"{np.median(ends):.0f}" if scenarios is BETTER else ""
            print(f"| {kind} | {name} | {len(ends) / trials:.1%} | {median} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
