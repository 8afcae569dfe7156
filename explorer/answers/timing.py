"""Until the last imports have followed."""

from explorer.answers.running.arguments import what_is_made_up as what_is_made_up
