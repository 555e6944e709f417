# Installs what `make` built. docs/install.md describes the variables and the layout.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
LUADIR ?= $(DATADIR)/lua/5.1
LUALIBDIR ?= $(LIBDIR)/lua/5.1

VERSION := $(shell sed -n '0,/^version = "\(.*\)"/s//\1/p' Cargo.toml)
SONAME := libswimring.so.1
# It starts with the soname, so that it never replaces the file of another ABI version.
SHARED := $(SONAME).$(VERSION)

bin = $(DESTDIR)$(BINDIR)
lib = $(DESTDIR)$(LIBDIR)
include = $(DESTDIR)$(INCLUDEDIR)
lua = $(DESTDIR)$(LUADIR)
lualib = $(DESTDIR)$(LUALIBDIR)
licence = $(DESTDIR)$(DATADIR)/doc/swimring
man = $(DESTDIR)$(MANDIR)/man1
unit = $(DESTDIR)$(UNITDIR)/swimring.service
sysusers = $(DESTDIR)$(SYSUSERSDIR)/swimring.conf
bash_completions = $(DESTDIR)$(DATADIR)/bash-completion/completions/swimring
zsh_completions = $(DESTDIR)$(DATADIR)/zsh/site-functions/_swimring
fish_completions = $(DESTDIR)$(DATADIR)/fish/vendor_completions.d/swimring.fish

# Writes standard input to a file that all can read, whatever the umask.
WRITE := install -D -m 644 /dev/stdin

.PHONY: install install-override uninstall absolute-prefix check-packages

## Installs the libraries, the header, the Lua module, and the program with its unit under $(DESTDIR)$(PREFIX).
# Root seldom has a Rust toolchain, so under sudo it takes what `make` left.
install: absolute-prefix $(if $(SUDO_USER),,all)
	@test -f "$(RELEASE)/swimring" || { echo "run make first, without sudo" >&2; exit 1; }
	install -D -m 755 "$(RELEASE)/libswimring.so" "$(lib)/$(SHARED)"
	ln -sf $(SHARED) "$(lib)/$(SONAME)"
	ln -sf $(SONAME) "$(lib)/libswimring.so"
	install -m 644 -t "$(lib)" "$(RELEASE)/libswimring.a"
	install -D -m 644 -t "$(include)" include/swimring.h
	printf '%s\n' "prefix=$(PREFIX)" "libdir=$(LIBDIR)" "includedir=$(INCLUDEDIR)" \
		"version=$(VERSION)" | cat - packaging/swimring.pc.in | \
		$(WRITE) "$(lib)/pkgconfig/swimring.pc"
	rm -rf "$(lua)/swimring"
	find lua/swimring -name '*.lua' -printf '%P\n' | \
		xargs -I {} install -D -m 644 lua/swimring/{} "$(lua)/swimring/{}"
	install -d "$(lualib)"
	ln -sfr "$(lib)/$(SHARED)" "$(lualib)/libswimring.so"
	install -D -m 755 -t "$(bin)" "$(RELEASE)/swimring"
	"$(RELEASE)/swimring" completions bash | $(WRITE) "$(bash_completions)"
	"$(RELEASE)/swimring" completions zsh | $(WRITE) "$(zsh_completions)"
	"$(RELEASE)/swimring" completions fish | $(WRITE) "$(fish_completions)"
	install -d "$(man)"
	umask 022 && "$(RELEASE)/swimring" man "$(man)"
	sed 's|@BINDIR@|$(BINDIR)|' packaging/swimring.service.in | $(WRITE) "$(unit)"
	install -D -m 644 packaging/sysusers.conf "$(sysusers)"
	install -D -m 644 -t "$(licence)" LICENSE

## Makes `require('swim')` give swimring, in every Tarantool from 2.11 that searches $(LUADIR).
install-override: absolute-prefix
	install -D -m 644 -t "$(lua)/override" packaging/override/swim.lua

## Removes what `install` and `install-override` put there, given the same variables.
# An override that is not ours stays.
uninstall: absolute-prefix
	rm -f "$(lib)/$(SHARED)" "$(lib)/$(SONAME)" "$(lib)/libswimring.so" "$(lib)/libswimring.a" \
		"$(lib)/pkgconfig/swimring.pc" "$(include)/swimring.h" "$(lualib)/libswimring.so" \
		"$(bin)/swimring" "$(bash_completions)" "$(zsh_completions)" "$(fish_completions)" \
		"$(man)/swimring.1" "$(man)"/swimring-*.1 "$(unit)" "$(sysusers)"
	rm -rf "$(lua)/swimring" "$(licence)"
	! grep -qs swimring "$(lua)/override/swim.lua" || rm "$(lua)/override/swim.lua"

absolute-prefix:
	@case "$(PREFIX)/" in /*) ;; *) echo "PREFIX must be an absolute path, not $(PREFIX)" >&2; \
		exit 1;; esac

## Installs the last commit in every documented way, and runs a cluster from each.
check-packages:
	tests/packages/run
