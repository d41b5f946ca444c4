"""Maximum flow and minimum cut on a grid, by the two search trees of Boykov and Kolmogorov.

Nodes are the voxels of a flattened array, and the neighbour of `node` in `direction` is `node + steps[direction]`.
Directions come in opposite pairs, so `direction ^ 1` leads back. Capacities are whole numbers, which makes the cut
exact.

One tree grows from the source and one from the sink, along edges with capacity to spare. Where they touch, flow is
sent from root to root. That fills some edges and so cuts branches off, whose orphans then look for new parents.
"""

import numpy as np

from breastdce._runtime.compiled import kernel

# Columns of the search's state, which has a row for each node
_TREE, _PARENT, _CHECKED, _DEPTH, _QUEUED = range(5)
# Values of _TREE. `direction ^ tree` and `node + tree * step` turn an edge round for the sink's tree.
_SOURCE, _SINK, _FREE = range(3)
# Values of _PARENT that are not directions
_ROOT, _ORPHAN = -1, -2
_UNREACHABLE = 1 << 30


def minimum_cut(supply: np.ndarray, capacity: np.ndarray, steps: np.ndarray) -> tuple[int, np.ndarray]:
    """The value of the maximum flow, and the smallest set of nodes on the source's side of a minimum cut.

    `supply` (nodes,) is the capacity from the source where positive, and to the sink where negative. `capacity`
    (nodes, directions) is that of each edge that leaves a node. Both are int32, and are left holding what the flow
    does not use. The grid needs a rim of nodes that have no supply and no edges, in or out.
    """
    state = np.empty((len(supply), 5), np.int32)
    active, orphans = np.empty((2, len(supply)), np.int32)
    flow = _search(supply, capacity, steps, state, active, orphans)
    return flow, state[:, _TREE] == _SOURCE


@kernel
def _search(
    supply: np.ndarray,
    capacity: np.ndarray,
    steps: np.ndarray,
    state: np.ndarray,
    active: np.ndarray,
    orphans: np.ndarray,
) -> int:
    """`active` is a ring of the nodes that may grow. `_CHECKED` is the last path at which `_DEPTH` was known good."""
    size, directions = capacity.shape
    first = waiting = flow = paths = 0
    for node in range(size):
        state[node, _TREE] = _SOURCE if supply[node] > 0 else _SINK if supply[node] < 0 else _FREE
        state[node, _PARENT], state[node, _CHECKED], state[node, _DEPTH] = _ROOT, 0, 0
        state[node, _QUEUED] = supply[node] > 0  # the cut is found once the source's tree can grow no further
        if supply[node] > 0:
            active[waiting] = node
            waiting += 1

    while waiting:
        # Grow from the first active node, until it touches the other tree.
        node, bridge = active[first], -1
        tree = state[node, _TREE]
        for direction in range(directions if tree != _FREE else 0):
            other = node + steps[direction]
            if capacity[node + tree * steps[direction], direction ^ tree] == 0 or state[other, _TREE] == tree:
                continue
            if state[other, _TREE] != _FREE:
                bridge = direction
                break
            state[other, _TREE], state[other, _PARENT] = tree, direction ^ 1
            state[other, _CHECKED], state[other, _DEPTH] = state[node, _CHECKED], state[node, _DEPTH] + 1
            if not state[other, _QUEUED]:
                state[other, _QUEUED], active[(first + waiting) % size] = 1, other
                waiting += 1
        if bridge < 0:
            state[node, _QUEUED] = 0
            first = first + 1 if first + 1 < size else 0
            waiting -= 1
            continue

        # Send as much as the narrowest edge takes, from the source's root over the bridge to the sink's.
        tail, bridge = node + tree * steps[bridge], bridge ^ tree
        amount = capacity[tail, bridge]
        for tree in range(2):
            node = tail + tree * steps[bridge]
            while state[node, _PARENT] != _ROOT:
                back = state[node, _PARENT] ^ 1
                node -= steps[back]
                amount = min(amount, capacity[node + tree * steps[back], back ^ tree])
            amount = min(amount, abs(supply[node]))
        capacity[tail, bridge] -= amount
        capacity[tail + steps[bridge], bridge ^ 1] += amount
        flow, paths, lost = flow + amount, paths + 1, 0
        for tree in range(2):
            node = tail + tree * steps[bridge]
            while state[node, _PARENT] != _ROOT:
                child, back = node, state[node, _PARENT] ^ 1
                node -= steps[back]
                capacity[node + tree * steps[back], back ^ tree] -= amount
                capacity[child - tree * steps[back], back ^ tree ^ 1] += amount
                if capacity[node + tree * steps[back], back ^ tree] == 0:
                    state[child, _PARENT], orphans[lost] = _ORPHAN, child
                    lost += 1
            supply[node] += amount if tree == _SINK else -amount
            if supply[node] == 0:
                state[node, _PARENT], orphans[lost] = _ORPHAN, node
                lost += 1

        # Give each orphan the neighbour that is closest to a root, or set it free and orphan its children.
        while lost:
            lost -= 1
            node = orphans[lost]
            tree, least = state[node, _TREE], _UNREACHABLE
            for direction in range(directions):
                other = node + steps[direction]
                if state[other, _TREE] != tree or capacity[other - tree * steps[direction], direction ^ 1 ^ tree] == 0:
                    continue
                above, depth = other, 0
                while state[above, _CHECKED] != paths and state[above, _PARENT] >= 0:
                    above, depth = above + steps[state[above, _PARENT]], depth + 1
                if state[above, _PARENT] == _ORPHAN:
                    continue
                depth += state[above, _DEPTH]
                if depth < least:
                    least, state[node, _DEPTH], bridge = depth, depth + 1, direction
                while other != above:
                    state[other, _CHECKED], state[other, _DEPTH] = paths, depth
                    other, depth = other + steps[state[other, _PARENT]], depth - 1
            if least < _UNREACHABLE:
                state[node, _PARENT], state[node, _CHECKED] = bridge, paths
                continue
            state[node, _TREE] = _FREE
            for direction in range(directions):
                other = node + steps[direction]
                if state[other, _TREE] != tree:
                    continue
                if state[other, _PARENT] == direction ^ 1:
                    state[other, _PARENT], orphans[lost] = _ORPHAN, other
                    lost += 1
                if capacity[other - tree * steps[direction], direction ^ 1 ^ tree] and not state[other, _QUEUED]:
                    state[other, _QUEUED], active[(first + waiting) % size] = 1, other
                    waiting += 1
    return flow
