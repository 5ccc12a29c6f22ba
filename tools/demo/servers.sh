# shellcheck shell=bash disable=SC2154
# For the demos that run servers until Ctrl-C. They set `work` to a directory for the logs.

servers=()

# Each has a session of its own, so that Ctrl-C leaves it there to clean up with.
# start NAME COMMAND...
start() {
  setsid "${@:2}" >"$work/$1.log" 2>&1 &
  servers+=("$!")
}

# await NAME TEXT
await() {
  until grep -qs "$2" "$work/$1.log"; do
    if ! kill -0 "${servers[-1]}" 2>/dev/null; then
      tail -n 3 "$work/$1.log" >&2
      exit 1
    fi
    sleep 0.05
  done
}
