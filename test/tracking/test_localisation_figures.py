"""Short versions of benchmarks/localisation.py."""

import localisation
import pytest


def test_a_handheld_scanner_that_turns_60_degrees_between_scans(data):
    score = localisation.balm(60)
    assert score.accepted >= 0.98 and score.rms < 0.1 and score.worst < 0.5


def test_the_intel_lab(data):
    score = localisation.intel(300)
    assert score.accepted >= 0.95 and score.rms < 0.1 and score.worst < 0.5


def test_recovery_on_real_scans(data):
    for tally in localisation.recovery_real(trials=3):
        assert max(tally.scans) <= 10 and not tally.wrong and not tally.unnoticed


def test_deskew_comes_near_that_of_an_imu(data):
    bent, straight = localisation.deskew_real(0)
    assert straight < bent / 2


@pytest.mark.parametrize("side", localisation.SIDES)
def test_a_side_lidar_is_calibrated_from_a_guess_45_degrees_off(data, side):
    metres, degrees, _ = localisation.calibration(side)
    assert metres < 0.15 and degrees < 1
