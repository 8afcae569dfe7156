"""What should be changed? Rules claim wastes, and `ranking` weighs the claims against the whole program."""
