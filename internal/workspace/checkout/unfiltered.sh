# The part of collect.sh that keeps a file from being committed without the
# filter that covers it. Git commits it as it is if a filter is not set up, or fails.

set_up_filters() {
	printf '%s' "$SBX_ATTRIBUTES" >"$ours/info/attributes"
	printf '%s' "$SBX_CONFIG" >>"$ours/config"
	for name in $SBX_KNOWN; do
		# One filter's failure must not stop `git add`. The checks below find it.
		printf '[filter "%s"]\nrequired = false\n' "$name"
		among "$name" "$SBX_USABLE" || printf 'clean =\nsmudge =\nprocess =\n'
	done >>"$ours/config"
	export GIT_LFS_SKIP_SMUDGE=1
}

# unfiltered LIST succeeds if git is sure that no path of diff-tree's output has a filter.
unfiltered() {
	cut -f2 "$1" | git -c core.quotePath=false check-attr --stdin filter >"$1.attributes" 2>/dev/null || return 1
	[ -s "$1.attributes" ] && [ "$(grep -acv ': filter: unspecified$' "$1.attributes")" = 0 ]
}

# covered LIST turns the output of diff-tree into "FILTER, NEW, OLD, PATH" for the
# files that a known filter covers. NEW and OLD are a mode and a blob. FILTER is
# "-" where the start had another, since to drop git-crypt's line publishes a secret.
# A commit with a file in .git is for the host to refuse.
covered() {
	if [ ! -s "$1" ] || { ! $SBX_NAMED && unfiltered "$1"; }; then
		: >"$1"
		return
	fi
	mv "$1" "$1.raw"
	awk -F '\t' 'split($1, f, /[: ]/) && f[3] ~ /^100/ && $2 !~ /^\.git\// { print f[3], f[5] "\t" f[2], f[4] "\t" $2 }' "$1.raw" >"$1"
	[ -s "$1" ] || return 0
	label "$1"
	if [ ! -f "$ours/start" ]; then
		: >"$ours/start"
		if $SBX_NAMED; then
			GIT_INDEX_FILE=$ours/start.index git read-tree "$base"
			git -c core.quotePath=false ls-tree -r "$base" >"$ours/start"
			(export GIT_INDEX_FILE="$ours/start.index" && label "$ours/start" --cached)
		fi
	fi
	if $SBX_NAMED; then
		(export GIT_INDEX_FILE="$ours/start.index" && label "$1" --cached)
	else
		sed "s/^/$tab/" "$1" >"$1.raw"
		mv "$1.raw" "$1"
	fi
	mv "$1" "$1.raw"
	awk -F '\t' -v OFS='\t' '
		function known(name) { return name != "" && index(" " ENVIRON["SBX_KNOWN"] " ", " " name " ") }
		FILENAME == ARGV[1] { split($2, f, " "); stored[$1, f[3]]; next }
		{ split($3, f, " ") }
		known($1) && $1 != $2 && $1 != "lfs" { if (!(($1, f[2]) in stored)) print "-", $3, $4, $5; next }
		known($2) && !(($2, f[2]) in stored) { print $2, $3, $4, $5 }
	' "$ours/start" "$1.raw" >"$1"
}

# filter_tree cleans the covered files of $tree again, whoever added them. Those
# for which that fails get their content of the start.
filter_tree() {
	list=$ours/changes
	: >"$ours/cleaned"
	git -c core.quotePath=false diff-tree -r "$base" "$tree" >"$list"
	covered "$list"
	[ -s "$list" ] || return 0
	for name in $(cut -f1 "$list" | sort -u); do
		labelled "$name" "$list" >"$list.some"
		cut -f3 "$list.some" >"$list.paths"
		if among "$name" "$SBX_USABLE" && git -c "filter.$name.required=true" hash-object -w --stdin-paths <"$list.paths" >"$list.blobs" 2>/dev/null; then
			cut -d' ' -f1 "$list.some" | paste -d' ' - "$list.blobs" | paste - "$list.paths" | tee -a "$ours/cleaned" >"$list.entries"
		else
			cut -f2,3 "$list.some" >"$list.entries"
			[ "$name" != - ] || name='of the start'
			left "$(head -n 5 "$list.paths" | paste -sd' ' -): not committed without the git filter $name"
		fi
		git update-index --index-info <"$list.entries"
	done
	tree=$(git write-tree)
}

# filter_history drops $parents if any of their commits has a covered file that
# does not come out the same when it is smudged and cleaned.
filter_history() {
	list=$ours/history
	git rev-list $parents "^$base" -- >"$list.commits"
	git -c core.quotePath=false diff-tree --stdin -r -m --root --no-commit-id <"$list.commits" >"$list"
	covered "$list"
	[ -s "$list" ] || return 0
	awk -F '\t' 'FILENAME == ARGV[1] { seen[$0]; next } !(($2 "\t" $4) in seen) { seen[$2 "\t" $4]; print }' "$ours/cleaned" "$list" >"$list.some"
	while IFS=$tab read -r name new _ path; do
		among "$name" "$SBX_USABLE" && is_clean "$name" "${new#* }" "$path" </dev/null 2>/dev/null && continue
		left "its own commits, up to $(echo $parents), since one has $path unfiltered"
		parents=$base head=$base
		break
	done <"$list.some"
}

is_clean() {
	case $3 in \"*) return 1 ;; esac # quoted, so git would not find its filter
	git -c "filter.$1.required=true" cat-file --filters --path="$3" "$2" >"$ours/smudged" &&
		[ "$(git -c "filter.$1.required=true" hash-object --path="$3" "$ours/smudged")" = "$2" ]
}
