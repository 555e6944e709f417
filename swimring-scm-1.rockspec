rockspec_format = '3.0'
package = 'swimring'
version = 'scm-1'

-- `luarocks make` builds the checkout and ignores this. For `install` and `pack`, name your clone.
source = {url = 'git+file:///usr/local/src/swimring'}

description = {
    summary = 'Membership, a leader, locks, tickets and key routing over one UDP port',
    detailed = [[
        For Tarantool and LuaJIT. It has the API of Tarantool's swim module and shares a cluster
        with it. Building it needs Rust.
    ]],
    license = 'BSD-2-Clause',
}

supported_platforms = {'linux'}
dependencies = {'lua == 5.1'}

build = {
    type = 'command',
    build_command = 'cargo build --release --locked --lib --no-default-features',
    -- The whole directory, so that there is no list of modules to keep up.
    install_command = 'cp -R lua/swimring "$(LUADIR)" && ' ..
        'cp "${CARGO_TARGET_DIR:-target}/release/libswimring.so" "$(LIBDIR)"',
    copy_directories = {'docs'},
}
