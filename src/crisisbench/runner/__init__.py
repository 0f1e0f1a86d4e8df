"""Gets replies from a model, with a cache, pacing, retries, a budget and batch jobs."""
