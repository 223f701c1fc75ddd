# What smudge.sh and collect.sh share. Lists have an entry on each line, with
# tabs between its fields and its path last, quoted as git quotes it.
#
# SBX_KNOWN names the filters that are the user's, and SBX_USABLE those of them
# that can run here.
set -euf
tab=$(printf '\t')

among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac; }

# label LIST [FLAG] puts the filter of each entry's path in front of it.
label() {
	sed "s/.*$tab//" "$1" | git -c core.quotePath=false check-attr ${2-} --stdin filter >"$1.attributes"
	sed 's/.*: filter: //' "$1.attributes" | paste - "$1" >"$1.labelled"
	mv "$1.labelled" "$1"
}

# labelled FILTER LIST prints the entries with that label, without it.
labelled() { FILTER=$1 awk -F '\t' '$1 == ENVIRON["FILTER"] { sub(/^[^\t]*\t/, ""); print }' "$2"; }

# switch_off FILTER has git leave its files as they are.
switch_off() {
	for key in clean smudge process; do git config "filter.$1.$key" ''; done
	git config "filter.$1.required" false
}
