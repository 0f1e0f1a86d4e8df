"""What runs add up to: models, rankings, comparisons and published results."""
