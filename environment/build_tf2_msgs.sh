#!/bin/sh
# Generates tf2_msgs into the virtual environment given. It needs a C++ compiler and Python's headers.
set -eu
venv=$(cd "$1" && pwd)
build=$venv/build/tf2_msgs
log=$venv/tf2_msgs.log
export PATH="$venv/bin:$PATH"
{
    cmake -S "$(dirname "$0")/tf2_msgs" -B "$build" -DBUILD_TESTING=OFF \
        -DCMAKE_PREFIX_PATH="$venv" -DCMAKE_INSTALL_PREFIX="$venv" \
        -DPython3_EXECUTABLE="$venv/bin/python" &&
        cmake --build "$build" --parallel 2 &&
        cmake --install "$build"
} >"$log" 2>&1 || {
    cat "$log" >&2
    exit 1
}
