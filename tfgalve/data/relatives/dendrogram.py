"""Single-linkage clustering of a sparse distance graph."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet


class Dendrogram:
    """Every cluster that forms as the graph's edges are added in order of distance.

    The arrays have one entry for each cluster, and a cluster precedes those that contain it.

    Attributes:
        inner_distances: The longest edge that the cluster needs in order to be connected.
        outer_distances: The shortest edge that leaves the cluster, or infinity.
        sizes: The number of members.
    """

    def __init__(self, node_count: int, pairs: np.ndarray, distances: np.ndarray) -> None:
        """`pairs`, `[edges, 2]`, must be unique, and `distances` positive."""
        indices = tuple(pairs.T.astype(np.int32))  # Colab's SciPy takes no 64-bit indices here.
        graph = sparse.coo_array((distances, indices), (node_count, node_count))
        tree = sparse.csgraph.minimum_spanning_tree(graph).tocoo()
        edge_order = np.argsort(tree.data, kind="stable")
        self.inner_distances = tree.data[edge_order]
        self.outer_distances = np.full(len(edge_order), np.inf)
        self.sizes = np.zeros(len(edge_order), int)
        # Each component is a linked list, so that each cluster is a slice of one ordering.
        components, successors = DisjointSet(np.union1d(tree.row, tree.col).tolist()), {}
        ends: dict[int, tuple[int, int, int | None]] = {x: (x, x, None) for x in components}
        heads = []
        edges = zip(tree.row[edge_order].tolist(), tree.col[edge_order].tolist(), strict=True)
        for cluster, (first, second) in enumerate(edges):
            head, first_tail, first_child = ends.pop(components[first])
            second_head, tail, second_child = ends.pop(components[second])
            for child in {first_child, second_child} - {None}:
                self.outer_distances[child] = self.inner_distances[cluster]
            components.merge(first, second)
            successors[first_tail] = second_head
            ends[components[first]] = head, tail, cluster
            self.sizes[cluster] = components.subset_size(first)
            heads.append(head)
        order = []
        for node, _, _ in ends.values():
            order.append(node)
            while node in successors:
                order.append(node := successors[node])
        self._order, self._node_count = np.array(order, int), node_count
        positions = np.zeros(node_count, int)
        positions[self._order] = np.arange(len(order))
        self._starts = positions[heads]

    def get_members(self, cluster: int) -> np.ndarray:
        return self._order[self._starts[cluster] :][: self.sizes[cluster]]

    def compute_sums(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, one for each node, over each cluster."""
        totals = np.cumulative_sum(values[self._order], include_initial=True)
        return totals[self._starts + self.sizes] - totals[self._starts]

    def assign_set_ids(self, is_selected: np.ndarray) -> np.ndarray:
        """Return a set ID for each node, shared within the largest selected cluster."""
        set_ids = np.arange(self._node_count)
        for cluster in np.flatnonzero(is_selected).tolist():
            members = self.get_members(cluster)
            set_ids[members] = members[0]
        return set_ids
