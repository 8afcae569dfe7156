from explorer.hlo.ir import module_lines as module_lines  # until the last imports have followed
