# Runs a page's commands in one shell, as its reader would. Each leaves N.printed and N.status.

# The README builds with Cargo. This test has been built already, and `cargo xtask dist` installs.
cargo() {
    case "$1 $2" in
        "run --release") while [ "$1" != -- ]; do shift; done; shift; vmscope "$@" ;;
        "install --locked" | "xtask test") ;;
        *) return 1 ;;
    esac
}

for ((step = 0; step < STEPS; step++)); do
    command=$(<"$LOG/$step.command")
    eval "$command" >"$LOG/$step.printed" 2>&1
    echo $? >"$LOG/$step.status"
    # A reader waits until a server says that it is up.
    if [[ $command == *' &' ]]; then
        while [ ! -s "$LOG/$step.printed" ] && kill -0 $!; do sleep 0.02; done
    fi
done
