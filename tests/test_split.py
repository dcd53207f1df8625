from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.config.arms import ArmSettings
from pipeline.split import Experiment


def points(experiment, arm):
    return [point for start, end in experiment.points_of(arm) for point in range(start, end)]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 5000)), max_size=6))
def test_a_ramp_moves_users_only_between_its_arm_and_the_control_and_only_one_way(ramps):
    experiment = Experiment(
        name="x", arms=dict.fromkeys(["control", "a", "b"], ArmSettings()), taken={"a": [], "b": []}
    )
    for arm, size in ramps:
        ramped, other = experiment.ramped({arm: size / 100}), "ab".replace(arm, "")
        smaller, larger = sorted([set(points(experiment, arm)), set(points(ramped, arm))], key=len)
        assert smaller <= larger
        assert len(points(ramped, arm)) == size
        assert points(ramped, other) == points(experiment, other)
        assert sorted(point for name in ramped.arms for point in points(ramped, name)) == list(range(10_000))
        experiment = ramped
