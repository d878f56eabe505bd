"""From a case to its result: inputs, reference, tolerance, sampling. It runs in the worker."""
