"""Each command still gives the keys, exit status, run ids and numbers that were recorded."""

import pytest

from tests.contract import expected
from tests.contract.scenario import REAL_DATA_STEPS, STEPS, play


def assert_kept(folder, steps):
    recorded = expected.read_steps(folder)
    assert steps.keys() == recorded.keys(), "Record again: python -m tests.contract.record"
    broken = [
        difference
        for name, printed in steps.items()
        for difference in expected.differences(
            recorded[name], expected.promised(name, printed), name
        )
    ]
    assert not broken, "\n".join([f"{len(broken)} differences:", *broken[:40]])


@pytest.mark.slow
def test_every_command_keeps_its_json(tmp_path):
    assert_kept("commands", play(STEPS, tmp_path, "--json"))


@pytest.mark.slow
def test_the_commands_that_need_real_data_keep_their_json(tmp_path, real_data):
    data_dir = real_data("bhh").parent
    assert_kept("real-data", play(REAL_DATA_STEPS, tmp_path, "--json", data_dir=data_dir))


def test_the_scenario_runs_every_recorded_command():
    played = {command.split()[0] for command in STEPS.values()}
    assert played >= expected.read("interface.json")["commands"].keys()


@pytest.mark.parametrize(
    ("change", "breaks"),
    [
        ({"added": 1}, False),
        ({"warnings": ["Other words.", "And more."]}, False),
        ({"warnings": []}, True),
        ({"run": "b"}, True),
        ({"complete": 1}, True),
        ({"pairs": []}, True),
        ({"pairs": [{}]}, True),
        ({"pairs": [{"p": 0.5001}]}, True),
    ],
)
def test_only_added_keys_and_reworded_messages_pass(change, breaks):
    old = {"run": "a", "complete": True, "warnings": [expected.TEXT], "pairs": [{"p": 0.5}]}
    assert any(expected.differences(old, old | change)) == breaks
