"""From statistics to an order of the features."""
