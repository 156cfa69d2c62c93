"""The compiled stages of `crf.solver`: order the variables, compute a lower bound, and run a beam search."""
