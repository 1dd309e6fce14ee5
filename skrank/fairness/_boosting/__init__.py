"""The parts of BuDROClassifier: the adversary, the rounds, calibration and the trees."""
