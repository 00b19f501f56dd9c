"""The parts of the taxonomy's reader with which a graph's finds a file's form and columns."""

# ruff: noqa: F401

from lexjax._taxonomy.forms import children, ids
from lexjax._taxonomy.forms.children import children_lines
from lexjax._taxonomy.forms.columns import is_coded, level_ranks, parent_column, title_column
from lexjax._taxonomy.forms.evidence import Evidence, Fit
from lexjax._taxonomy.forms.foreign import refuse_foreign
from lexjax._taxonomy.forms.header import suspect_titles
from lexjax._taxonomy.forms.headings import DESCRIPTION, ID, NAME, PARENT, says, words
from lexjax._taxonomy.forms.links import parent_ids
from lexjax._taxonomy.forms.nested import as_table as json_table
from lexjax._taxonomy.forms.options import Format, Options
from lexjax._taxonomy.forms.reading import FORMS, JSON, NOT_CONTENT
from lexjax._taxonomy.forms.splitting import split
from lexjax._taxonomy.forms.table import Table
from lexjax._taxonomy.json_form import is_saved_tree
from lexjax._taxonomy.json_form import parse as parse_json
from lexjax._taxonomy.tree import collector_paused
