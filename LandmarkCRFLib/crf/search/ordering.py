"""The order in which the search labels the variables."""

import numpy as np

from ...kernels import kernel


@kernel
def search_order(adjacent: np.ndarray) -> np.ndarray:
    """Order each connected component from one end to the other, which keeps the search's frontier short.

    `adjacent` is the symmetric adjacency matrix, and the result lists the variables. Every variable but the first of
    its component follows one of its neighbours, so in a tree it follows exactly one.
    """
    count = len(adjacent)
    neighbours = np.empty((count, count), np.int32)
    degree = np.empty(count, np.int64)
    depth = np.empty(count, np.int64)
    ordered_neighbours = np.empty(count, np.int64)
    for variable in range(count):
        found = 0
        for other in range(count):
            neighbours[variable, found] = other
            found += adjacent[variable, other]
        degree[variable] = found
        depth[variable] = -1
        ordered_neighbours[variable] = 0

    order = np.empty(count, np.int64)
    end = 0
    for seed in range(count):
        if depth[seed] >= 0:
            continue
        # The first breadth-first search finds a peripheral vertex, and the second gives each depth from it.
        begin, root = end, seed
        for _ in range(2):
            for rank in range(begin, end):
                depth[order[rank]] = -1
                root = order[rank]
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

        # Greedily take the variable with the most ordered and fewest unordered neighbours, penalized by depth.
        for rank in range(begin, end):
            best, best_score = rank, -3 * count
            for candidate in range(rank, end):
                variable = order[candidate]
                score = 2 * ordered_neighbours[variable] - degree[variable] - 2 * depth[variable]
                if score > best_score and (ordered_neighbours[variable] > 0 or depth[variable] == 0):
                    best, best_score = candidate, score
            variable = order[best]
            order[best], order[rank] = order[rank], variable
            for index in range(degree[variable]):
                ordered_neighbours[neighbours[variable, index]] += 1
    return order
