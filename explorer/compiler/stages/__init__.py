"""What our compiler made, as the stages and facts of a record."""
