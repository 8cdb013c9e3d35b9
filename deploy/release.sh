#!/bin/bash
# Usage, from "make dist": release.sh FOLDER LDFLAGS KIND [FILE...]
# Builds qifeng-KIND-OS-ARCH for the environment's platform. Beside it goes an
# archive of that binary, LICENSE, the notices of all that it links, and each FILE.
set -euo pipefail
out=$1 ldflags=$2 name=qifeng-$3-$(go env GOOS)-$(go env GOARCH)
# A partner's binary links none of the bank's services.
[[ $3 != partner* ]] || export GOFLAGS="${GOFLAGS:-} -tags=partner"
shift 3

# section HEADING FOLDER ROOT: the notices in a folder, named by their path below the root.
section() {
	find "$2" -maxdepth 1 -type f ! -name '*.go' \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \) |
		sort | while read -r file; do
		printf '\n======== %s: %s\n\n' "$1" "${file#"$3"/}"
		cat "$file"
	done
}

# Code that a module has taken from elsewhere has its own licence, in the package's folder or one above it.
linked_folders() {
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}' ./cmd/qifeng |
		while IFS='|' read -r module root folder; do
			while [[ $folder == "${root:?the module is not in the cache}"* ]]; do
				echo "$module|$root|$folder"
				folder=${folder%/*}
			done
		done
	echo "Go $(go env GOVERSION)|$(go env GOROOT)|$(go env GOROOT)"
}

notices() {
	echo "$name contains the following software, under these terms."
	linked_folders | sort -u | while IFS='|' read -r module root folder; do
		text=$(section "$module" "$folder" "$root")
		if [[ -n $text ]]; then
			echo "$text"
		elif [[ $folder == "$root" ]]; then
			echo "$module has no licence file in $root" >&2
			exit 1
		fi
	done
}

binary=$out/$name$(go env GOEXE)
go build -buildvcs=auto -trimpath -ldflags="$ldflags" -o "$binary" ./cmd/qifeng
mkdir "$out/archive"
cp "$binary" LICENSE "$@" "$out/archive"
notices >"$out/archive/THIRD-PARTY-NOTICES.txt"
(cd "$out/archive" && tar --owner=0 --group=0 -czf "../$name.tar.gz" -- *)
rm -r "$out/archive"
