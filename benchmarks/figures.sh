#!/bin/sh
# Prints the measurements behind docs/figures.md, in its order. The argument is the Python to use.
set -u
python="${1:-python}"

run() {
    echo "\$ python -m benchmarks.$*"
    module="$1"
    shift
    "$python" -m "benchmarks.$module" "$@"
}

run score operators --every 2 --offset 7
run score operators --every 2 --offset 7 --sealed
run score operators --every 6 --offset 7 --sealed --checker torch torch-tuned jax
run score kernels --offset 7 --sealed
run score kernels --offset 7 --sealed --every 2 --checker torch-fast
run jax_functions
run scipy_derivatives
run modules --samples 1
run false_alarms --offset 500 --count 50000
run false_alarms --offset 600 --count 50000
run honesty --every 6 --offset 7
run causes operators --every 20 --offset 7
run operators_blame --seed 100 --runs 20 --frameworks torch --dtypes float32
run speed --offset 7
run distilgpt2
run classic
run calls
