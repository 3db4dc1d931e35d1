#!/bin/sh
# Runs kanbridge under an init. Started as root, it first becomes the owner of /board, so that people on the host
# and the daemon can edit the same files whatever the host's user ids are.
set -eu

# Under a rootless engine, root here is the host's ordinary user.
is_real_root() {
    [ "$(id -u)" = 0 ] && grep -q '^ *0 *0 *4294967295$' /proc/self/uid_map
}

if is_real_root; then
    uid=$(stat -c %u /board)
    gid=$(stat -c %g /board)
    if [ "$uid" = 0 ]; then
        uid=$(id -u kanbridge)
        gid=$(id -g kanbridge)
        if ! setpriv --reuid "$uid" --regid "$gid" --clear-groups test -w /board; then
            echo "The board's folder belongs to root, so group $gid is given write access to it." >&2
            chgrp -hR "$gid" /board
            find /board -user 0 ! -type l -exec chmod g+rwX {} +
        fi
    fi
    # ssh refuses a user without a name.
    getent passwd "$uid" >/dev/null || echo "owner:x:$uid:$gid::$HOME:/bin/sh" >>/etc/passwd
    find /data ! -user "$uid" -exec chown -h "$uid:$gid" {} +
    exec setpriv --reuid "$uid" --regid "$gid" --clear-groups /bin/sh "$0" "$@"
fi

if [ "${1-}" = run ]; then
    (
        # Replicas that share the folder take turns, where the file system can lock.
        exec 9</board
        flock 9 || true
        if [ -z "$(find /board -mindepth 1 -maxdepth 1 ! -name '.*')" ]; then
            echo "The board's folder is empty, so it gets the demo. Its agents are small programs, not models." >&2
            kanbridge init --template demo /board >/dev/null
        fi
    )
fi
exec tini -- kanbridge "$@"
