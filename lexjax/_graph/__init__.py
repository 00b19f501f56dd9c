"""Labels that form a graph, on the host: building it, reading it, and encoding sets of labels."""

from lexjax._graph.arff import declared_graph, declared_labels
from lexjax._graph.encoding import deepest, encode, label_lists, with_ancestors
from lexjax._graph.graph import Graph
from lexjax._graph.order import Links, Node, show_node
