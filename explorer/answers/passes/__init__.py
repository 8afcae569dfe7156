"""What the passes of either compiler did, from a record alone."""

from explorer.record.diff_text import Row as Row
