"""BuDROClassifier and its parts: the loss, the adversary, the rounds and the trees."""
