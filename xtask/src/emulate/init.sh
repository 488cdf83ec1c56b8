#!/busybox sh
# The emulated system's first process. It mounts the host's folders and runs /command.
set -e
/busybox mkdir -p /bin /proc /new /layers
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin
for module in /*.ko; do insmod "$module"; done
mount -t tmpfs tmpfs /layers

# A folder of the host's, under a layer of memory that takes what is written.
cover() {
    layers=/layers/$1
    mkdir -p "$layers/host" "$layers/written" "$layers/work" "/new$2"
    mount -t 9p -o trans=virtio,msize=512000,cache=loose,ro "$1" "$layers/host"
    mount -t overlay -o "lowerdir=$layers/host,upperdir=$layers/written,workdir=$layers/work" overlay "/new$2"
}
share() {
    mkdir -p "/new$2"
    mount -t 9p -o trans=virtio,msize=512000,cache=mmap "$1" "/new$2"
}
. /mounts

# What the packages' own scripts would have done.
cd /new
mkdir -p proc sys dev busybox
chmod 1777 tmp
cp usr/share/base-passwd/passwd.master etc/passwd
cp usr/share/base-passwd/group.master etc/group
echo '127.0.0.1 localhost emulated' >etc/hosts
ln -sf gcc usr/bin/cc
chroot . /bin/busybox --install -s /busybox
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t devtmpfs devtmpfs dev
mkdir dev/pts dev/shm
mount -t devpts devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s /proc/self/fd dev/fd
hostname emulated
ip link set lo up
stty -onlcr

cp /command .command
export HOME=/root LANG=C.UTF-8
# The command writes to a pipe and not to a terminal. What it leaves running may hold the pipe open.
exec switch_root /new /bin/busybox sh -c '
    /busybox/mkfifo /.output
    /bin/cat /.output &
    /bin/sh /.command </dev/null >/.output 2>&1
    /bin/sleep 0.5
    echo 0 >/proc/sys/kernel/printk
    /busybox/poweroff -f'
