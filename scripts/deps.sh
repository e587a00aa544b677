# shellcheck shell=sh
# Shared by the with-* scripts, each of which runs a command with one dependency at hand.

deps=$(cd "$(dirname "$0")/.." && pwd)/.deps

# conda_install NAME SPEC puts a conda-forge package in .deps/NAME, unless it is there.
conda_install() {
	# The stamp is written last, and names the folder too: a prefix cannot be moved.
	[ "$(cat "$deps/$1/.installed" 2>/dev/null)" = "$2 $deps" ] && return
	conda=$(command -v micromamba || command -v mamba || command -v conda) || return
	echo "Installing $2 from conda-forge into .deps/$1" >&2
	rm -rf "${deps:?}/$1"
	"$conda" create --quiet --yes --prefix "$deps/$1" --override-channels --channel conda-forge "$2" >&2 &&
		echo "$2 $deps" >"$deps/$1/.installed"
}

# go_without MESSAGE says what is missing, which under CI is a failure.
go_without() {
	echo "$1" >&2
	[ "${CI:-}" != true ] || exit 1
}
