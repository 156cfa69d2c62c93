"""The compiled stages of `crf.solver`: put the graph in order, bound it from below, then search it."""
