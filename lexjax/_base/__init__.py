"""What every layer needs: errors and warnings, checks of arguments, and places to write."""

from lexjax._base.checks import MAX_DEPTH, check_choice, check_count, check_depth, check_number
from lexjax._base.container import MODEL_FILE, WEIGHTS_FILE, Arrays, File, checksum
from lexjax._base.errors import Option, OptionError, OptionWarning, warn, worded
from lexjax._base.files import atomic_path, cache_home
from lexjax._base.messages import Tally, count, listing, look, nearest, say
