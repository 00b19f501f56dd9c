from lexjax import Taxonomy
from tests.trees import even_tree


def test_a_small_tree_prints_whole():
    labels = ["bike", "bike > bell", "bike > tyre > tube", "two\nlines"]
    tax = Taxonomy.from_paths(labels, sep=">", short_labels="final")
    assert str(tax).splitlines() == [
        "Taxonomy: 3 levels, 5 nodes, 4 leaves",
        "├── bike",
        "│   ├── (itself)",
        "│   ├── bell",
        "│   └── tyre",
        "│       └── tube",
        r"└── 'two\nlines'",
    ]
    assert repr(tax) == "Taxonomy(sizes=(2, 4, 4), nodes=5)"


def test_a_large_tree_prints_its_top_and_counts_the_rest():
    tax = Taxonomy.from_paths([*even_tree(2, 40, 3).leaves, "other"])
    assert str(tax).splitlines() == [
        "Taxonomy: 3 levels, 323 nodes, 241 leaves",
        "├── 0 (120 leaves)",
        "├── 1 (120 leaves)",
        "└── other",
    ]


def test_a_long_list_of_siblings_is_cut():
    assert str(even_tree(2000)).splitlines()[-2:] == ["├── 24", "└── … and 1,975 more"]
