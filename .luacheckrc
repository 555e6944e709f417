std = 'luajit'
max_line_length = 100
exclude_files = {'target', '.rocks'}
-- Tarantool's additions.
read_globals = {
    'box', '_TARANTOOL', package = {fields = {'search'}}, table = {fields = {'copy', 'deepcopy'}},
}
-- Generated.
files['lua/swimring/cdef.lua'] = {max_line_length = false}
