"""Labels that form a graph, on the host: building it, reading it, and encoding sets of labels."""

from lexjax._graph.arff import declared_graph, declared_labels
from lexjax._graph.encoding import deepest, encode, is_node, label_lists, with_ancestors
from lexjax._graph.graph import Graph, links_by_level, links_of
from lexjax._graph.order import Links, Node, names_of, show_node
from lexjax._graph.ticks import FALSE_TICKS, TRUE_TICKS, are_ticks
