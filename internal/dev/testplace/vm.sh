# Boots the host "vm", whose sshd admits the user ada. The file "sent" gets all that ssh
# is given to carry there, and "memory" is the machine's.
set -eu
dir=$PWD opt=machine/initramfs/root/opt
ssh-keygen -q -t ed25519 -N '' -f user.key
ssh-keygen -q -t ed25519 -N '' -f $opt/host.key
cp user.key.pub $opt
echo "vm $(cat $opt/host.key.pub)" >known_hosts
printf '%s\n' 'HostName 127.0.0.1' 'Port 2222' 'HostKeyAlias vm' 'User ada' 'SendEnv *' 'BatchMode yes' \
	"IdentityFile $dir/user.key" "UserKnownHostsFile $dir/known_hosts" >ssh_config
printf '#!/bin/bash\nexec %s -F %s "$@" < <(exec tee -a %s 2>&-)\n' "$(command -v ssh)" "$dir/ssh_config" "$dir/sent" >bin/ssh
chmod +x bin/ssh

claude=$(realpath "$CLAUDE")
basename "$claude" >$opt/claude.name
cat >$opt/task <<'END'
# The tests' Claude Code is installed there, since an emulated sshd takes minutes to receive it.
mount -t tmpfs -o mode=755 tmpfs /usr/local
mkdir /usr/local/bin /usr/local/claude
mount -t 9p -o ro,msize=512000,cache=loose claude /usr/local/claude
ln -s "/usr/local/claude/$(cat /opt/claude.name)" /usr/local/bin/claude
install -o ada -m 600 /opt/host.key /home/ada
as ada /usr/sbin/sshd -D -e -f /dev/null -h /home/ada/host.key -o 'ListenAddress 10.0.2.15:2222' \
	-o 'AuthorizedKeysFile /opt/user.key.pub' -o 'PidFile none' -o 'SetEnv PATH=/usr/local/bin:/usr/bin' -o 'AcceptEnv *_KEY *_TOKEN'
END

cd machine
sh pack
mkfifo console
# Claude Code needs more instructions than QEMU's default processor has.
sh boot hostfwd=tcp:127.0.0.1:2222-10.0.2.15:2222 -cpu max \
	-virtfs "local,mount_tag=claude,path=${claude%/*},security_model=none,readonly=on" \
	-object "memory-backend-file,id=memory,size=2G,share=on,mem-path=$dir/memory" -machine memory-backend=memory >console 2>&1 &
trap "kill $!; wait" EXIT
exec 3<console
timeout 300 sed -u '/^Server listening/q' <&3 | tee console.log >&2
grep -q '^Server listening' console.log
cat <&3 >>console.log &
echo ready
read -r _
