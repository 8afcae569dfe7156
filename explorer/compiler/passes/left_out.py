from explorer.hlo.left_out import left_out_constants as left_out_constants
