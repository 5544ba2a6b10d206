"""Events, folds, policies and errors. Nothing here does I/O."""
