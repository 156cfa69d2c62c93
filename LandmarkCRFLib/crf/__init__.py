"""The conditional random field: potentials, solvers and learning, on arrays alone."""
