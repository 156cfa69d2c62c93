"""The order in which the search labels the variables."""

import numpy as np

from ...kernels import kernel


@kernel
def search_order(joined: np.ndarray) -> np.ndarray:
    """Sweep each connected part from one end to the other, so that few labelled variables touch unlabelled ones.

    `joined` is the symmetric adjacency matrix. Every variable but the first of its part follows one of its neighbours,
    so in a tree it follows exactly one.
    """
    count = len(joined)
    neighbours = np.empty((count, count), np.int32)
    degree = np.empty(count, np.int64)
    depth = np.empty(count, np.int64)
    placed_neighbours = np.empty(count, np.int64)
    for variable in range(count):
        found = 0
        for other in range(count):
            neighbours[variable, found] = other
            found += joined[variable, other]
        degree[variable] = found
        depth[variable] = -1
        placed_neighbours[variable] = 0

    order = np.empty(count, np.int64)
    end = 0
    for seed in range(count):
        if depth[seed] >= 0:
            continue
        # The first breadth-first walk finds an end of this part, and the second measures the depth from that end.
        begin, root = end, seed
        for _ in range(2):
            for place in range(begin, end):
                depth[order[place]] = -1
                root = order[place]
            order[begin], depth[root] = root, 0
            visited, end = begin, begin + 1
            while visited < end:
                variable = order[visited]
                visited += 1
                for index in range(degree[variable]):
                    other = neighbours[variable, index]
                    if depth[other] < 0:
                        order[end], depth[other] = other, depth[variable] + 1
                        end += 1

        # Next comes the variable with the most placed and fewest open neighbours, unless that runs far ahead.
        for place in range(begin, end):
            best, best_score = place, -3 * count
            for candidate in range(place, end):
                variable = order[candidate]
                score = 2 * placed_neighbours[variable] - degree[variable] - 2 * depth[variable]
                if score > best_score and (placed_neighbours[variable] > 0 or depth[variable] == 0):
                    best, best_score = candidate, score
            variable = order[best]
            order[best], order[place] = order[place], variable
            for index in range(degree[variable]):
                placed_neighbours[neighbours[variable, index]] += 1
    return order
