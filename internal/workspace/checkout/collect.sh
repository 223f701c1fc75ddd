# Commits what a command left in the current directory. It prints "TIP whole" or
# "TIP partial" on a line, then the paths that TIP lacks with a NUL after each and
# one more, and then the pack of BASE..TIP. It follows filters.sh and unfiltered.sh.
#
# Arguments: BASE, BRANCH, whether timestamps show every change (true or
# false), and the directories of the repository's objects. /.sbx/tags has the tags
# that the checkout began with, and /.sbx/exclude the files that are no work.
#
# The checkout is read-only, and its .git gives only refs, objects and an index.
# All else happens in a new git directory, where no hook, setting or lock applies.
base=$1 branch=$2 trust_times=$3
shift 3
theirs=$PWD/.git ours=$HOME/.sbx-git
extent=whole
left() { extent=partial && printf '%s\n' "$1" >&2; }

mkdir -p "$ours/refs" "$ours/objects/info" "$ours/info"
[ ! -s /.sbx/exclude ] || cp /.sbx/exclude "$ours/info/exclude"
echo 'ref: refs/heads/none' >"$ours/HEAD"
[ ${#base} = 40 ] || printf '[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n' >"$ours/config"
[ ! -d "$theirs/objects" ] || set -- "$@" "$theirs/objects"
printf '%s\n' "$@" >"$ours/objects/info/alternates"
[ ! -f "$theirs/shallow" ] || cp "$theirs/shallow" "$ours/shallow"

# Refs are read without the settings too, if those are beyond use.
refs() { git --git-dir="${lent-$theirs}" rev-parse --revs-only "$@" 2>/dev/null; }
if ! others=$(refs --branches --tags '--glob=refs/stas[h]'); then
	lent=$HOME/.sbx-refs
	mkdir "$lent"
	ln -s "$theirs/refs" "$theirs/packed-refs" "$ours/config" "$ours/objects" "$lent"
	[ ! -f "$theirs/HEAD" ] || cp "$theirs/HEAD" "$lent"
	others=$(refs --branches --tags '--glob=refs/stas[h]') || others=
fi
# All stashes but the newest are only in a log, and that of --autostash in a file.
keep() {
	case $1 in *[!0-9a-f]*) return 0 ;; esac
	[ ${#1} != ${#base} ] || others="$others $1"
}
if [ -f "$theirs/logs/refs/stash" ]; then
	while read -r _ commit _; do keep "$commit"; done <"$theirs/logs/refs/stash"
fi
for file in rebase-merge/autostash rebase-apply/autostash MERGE_AUTOSTASH; do
	[ ! -f "$theirs/$file" ] || keep "$(head -c 100 "$theirs/$file")"
done
head=$(refs 'HEAD^{commit}') || head=
: "${head:=$base}"
fetched=$(refs --remotes) || fetched=
unusual=$(refs '--exclude=refs/remotes/*' '--exclude=refs/bisect/*' '--glob=refs/*') || unusual=
if [ -s /.sbx/tags ]; then
	sed 's/^^//; s/ .*//' /.sbx/tags >"$ours/tagged"
	others=$(printf '%s\n' $others | grep -vFxf "$ours/tagged") || others=
	unusual=$(printf '%s\n' $unusual | grep -vFxf "$ours/tagged") || unusual=
fi

export GIT_DIR="$ours" GIT_WORK_TREE="$PWD"
set_up_filters

# Git skips flagged files, and those whose times are unchanged. This has it read
# the first, and all where timestamps are unreliable. A sparse checkout's missing files
# get their flag back, since they are no deletions.
distrust_index() {
	if $trust_times; then flags='[hsS]'; else flags='[HhsS]'; fi
	entries=$(git ls-files --stage -v | sed -n "s/^$flags //p")
	[ -n "$entries" ] || return 0
	git ls-files -v | sed -n 's/^[sS] //p' >"$ours/sparse"
	printf '%s\n' "$entries" | git update-index --index-info &&
		git ls-files --deleted | grep -Fxf "$ours/sparse" | git update-index --skip-worktree --stdin
}

# `git add` stores again each file that is from the same second as the index, as smudged ones
# are. Writing the index marks those whose content differs, and a later date then spares the rest.
settle_index() { ! $SBX_NAMED || { git update-index --force-write-index && touch -t 203701010000 "$ours/index"; }; }

# Their index knows what was added by force, and saves reading every file.
# Whatever git then has to say is about something that it left out.
add() {
	distrust_index && settle_index || return
	said=$(git -c core.safecrlf=false -c advice.addEmbeddedRepo=false add --all --ignore-errors 2>&1) || [ $? = 1 ] || return
	tree=$(git write-tree)
}
if ! { [ -f "$theirs/index" ] && cp -p "$theirs/index" "$ours/index" && add 2>/dev/null; }; then
	rm -f "$ours/index"
	git read-tree "$head"
	add || { printf '%s\n' "$said" >&2; exit 1; }
fi
while IFS= read -r line; do
	case $line in
	'' | *' alternate object '* | *objects/info/alternates*) ;;
	*) left "$line" ;;
	esac
done <<END
$said
END

# Git passes in silence over the files of a submodule and of another work tree.
filled() { [ -e "$1" ] && [ -n "$(ls -A -- "$1" 2>/dev/null)" ]; }
while read -r _ _ _ path; do
	case $path in
	'') continue ;;
	\"*) ;; # quoted, so it cannot be looked at
	*) filled "$path" || continue ;;
	esac
	left "$path is a repository of its own"
done <<END
$(git -c core.quotePath=false ls-files --stage | grep -a '^160000 ')
END
if filled "$theirs/worktrees"; then left 'the checkout has further work trees'; fi
if filled "$theirs/modules"; then left 'the git folder has repositories of submodules'; fi
filter_tree

# Commits on other branches, in a stash or behind a rebase become further parents.
parents=$base
for commit in $head $others; do
	if [ "$commit" != "$base" ]; then
		others=$(git rev-list --ignore-missing --no-walk $others "$base" --) # a kill can leave a ref empty
		parents=$(git merge-base --independent "$head" $others)
		break
	fi
done

# A reflog also holds what was amended or rebased, so only the commits count from
# which HEAD was moved away, unless one that comes back has the same files.
if [ -f "$theirs/logs/HEAD" ]; then
	unusual="$unusual $(awk -F '\t' '
		{ split($1, f, " ") }
		$2 ~ /^(checkout|reset): moving/ && f[1] != f[2] && f[1] ~ /^[0-9a-f]+$/ { moved[f[1]] }
		$2 ~ /^commit \(amend\)|rebase.* \(start\)/ { delete moved[f[1]] }
		END { for (commit in moved) print commit }' "$theirs/logs/HEAD")"
fi
behind=$(git rev-list --ignore-missing $unusual --not $parents $fetched "$base" --)
if [ -n "$behind" ] && [ -s /.sbx/tags ]; then
	behind=$(sed 's/^/^/' "$ours/tagged" | git rev-list --ignore-missing --stdin $unusual --not $parents $fetched "$base" --)
fi
if [ -n "$behind" ]; then
	trees="$tree $(git log --format=%T $parents "^$base" -- | paste -sd' ' -)"
	for commit in $(git merge-base --independent $behind); do
		among "$(git rev-parse "$commit^{tree}")" "$trees" || left "$(git log -1 --format='the commit %H (%<(40,trunc)%s' "$commit" | sed 's/ *$//')), which is on no branch"
	done
fi

[ "$parents" = "$base" ] || filter_history
set -- $parents
for commit; do
	[ $# = 1 ] || [ "$commit" = "$head" ] || git log -1 --format='the commit %h (%s) comes back as a further parent, without its files' "$commit" >&2
done

has_tree() { [ "$(git rev-parse "$1^{tree}")" = "$tree" ]; }
if [ $# = 1 ] && has_tree "$1"; then
	tip=$1
elif [ $# = 1 ] && [ "$1" != "$base" ] && [ "$1" = "$(refs "refs/heads/$branch")" ] && has_tree "$head"; then
	tip=$1 # the command was only looking at an older commit
else
	tip=$(git commit-tree --no-gpg-sign -m 'Commit the work that was left uncommitted' $(printf ' -p %s' "$@") "$tree")
fi

echo "$tip $extent"
git ls-files -z --others --directory
printf '\0'
[ "$tip" = "$base" ] || exec git pack-objects --quiet --revs --delta-base-offset --stdout <<END
$tip
^$base
END
