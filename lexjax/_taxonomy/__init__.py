"""The tree of labels, on the host: building it, storing it, and encoding labels."""

from lexjax._io import split_codes, suggest_lengths
from lexjax._taxonomy.display import node_id, node_title, show_node, show_titled_path
from lexjax._taxonomy.encoding import (
    IGNORED,
    OFF_TREE,
    UNKNOWN,
    check_label_layout,
    checked_columns,
    checked_labels,
    encode,
    with_ancestors,
)
from lexjax._taxonomy.id_labels import bare_iri, resolved, resolved_together
from lexjax._taxonomy.layout import child_offsets, node_indices
from lexjax._taxonomy.paths import (
    Name,
    Path,
    check_sep,
    clean_path,
    clean_paths,
    path_ends,
    show_path,
    sort_paths,
)
from lexjax._taxonomy.spelling import (
    one_spelling,
    respelt,
    warn_of_joined,
    warn_of_lookalikes,
    warn_of_unsplit,
)
from lexjax._taxonomy.tree import ShortLabels, Taxonomy, described, of_hierarchy
