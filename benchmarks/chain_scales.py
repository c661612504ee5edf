"""How often each search finds the radius that a simulated species responds to, among eight."""

import time

import numpy as np
from common import options, show
from radius_cases import RADII_KM, planted_radii
from threadpoolctl import threadpool_limits

import sympatry as sy
from sympatry import simulate

# predictors, the correlation of each pair, presences
CASES = [(4, 0.0, 300), (4, 0.7, 300), (4, 0.7, 100), (8, 0.5, 300)]


def steps_apart(found: float, planted: float) -> int:
    """The search may go past the given radii."""
    radii = sorted({*RADII_KM, found})
    return abs(radii.index(found) - radii.index(planted))


def trial(predictors: int, correlation: float, presences: int, seed: int) -> dict[str, np.ndarray]:
    """For each search, a row per predictor: steps off, truth called plausible, and CPU seconds."""
    world = planted_radii(predictors, correlation, seed=seed)
    found = simulate.presences(world.species, world.sensed, presences, seed=seed)
    survey = sy.Survey.of(sy.Records.read(found, crs="none"), world.layers, seed=seed)
    scales = [sy.Scales(name, RADII_KM) for name in world.layers.names]
    survey.sample(world.species.name).points.values([f for s in scales for f in s.candidates()])
    results = {}
    for search in ("joint", "univariate"):
        start = time.process_time()
        model = sy.MultiScale(scales, sy.MaxEnt("l"), search).fit(survey)
        seconds = time.process_time() - start
        plausible = model.profiles_.set_index(["predictor", "radius_km"])["plausible"]
        results[search] = np.array(
            [
                (
                    steps_apart(model.radii_[name], radius),
                    plausible[name, radius],
                    seconds,
                )
                for name, radius in world.radii_km.items()
            ]
        )
    return results


def main() -> None:
    quick, rows = options(__doc__).parse_args().quick, []
    for number, (predictors, correlation, presences) in enumerate(CASES):
        seeds = range(100 * number, 100 * number + (3 if quick else 100 // predictors))
        trials = [trial(predictors, correlation, presences, seed) for seed in seeds]
        for search in trials[0]:
            steps, covered, seconds = np.concatenate([one[search] for one in trials]).T
            rows.append(
                {
                    "predictors": predictors,
                    "correlation": correlation,
                    "presences": presences,
                    "search": search,
                    "radii chosen": len(steps),
                    "exact %": 100 * np.mean(steps == 0),
                    "or neighbour %": 100 * np.mean(steps <= 1),
                    "truth among plausible %": 100 * covered.mean(),
                    "CPU s": float(np.median(seconds)),
                }
            )
    show("Recovery of planted radii", rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
