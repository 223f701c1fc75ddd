# Runs the smudge filters on a new checkout, whose files are as git stores them.
# It prints the filters that fail, and leaves their files and switches them off.
files=$HOME/.sbx-files
git -c core.quotePath=false ls-files --stage >"$files.all"
sed -n '/^100/p' "$files.all" >"$files"
label "$files"

# Git cleans again each file that is not older than the index. One that was committed
# without its filter then looks changed, and would be committed as work.
postdate_index() { touch -c -t 203801010000 .git/index; }

# rewrite FILTER [OPTION...] checks its files out again, once git has forgotten their times.
rewrite() {
	labelled "$1" "$files" >"$files.some"
	shift
	[ -s "$files.some" ] || return 0
	postdate_index && git update-index --index-info <"$files.some" &&
		postdate_index && cut -f2 "$files.some" | git "$@" checkout-index --force --index --stdin
}

for name in $SBX_USABLE; do
	if ! rewrite "$name" -c "filter.$name.required=true" -c lfs.transfer.maxretries=1 >&2; then
		echo "$name"
		rm -f .git/index.lock
		switch_off "$name"
		rewrite "$name"
	fi
done
for name in $SBX_KNOWN; do
	among "$name" "$SBX_USABLE" || switch_off "$name"
done

# The index must not stay in the future, or git would miss an edit in this second.
touch -c .git/index
git diff-files --quiet 2>/dev/null || { sleep 2 && touch -c .git/index; }
