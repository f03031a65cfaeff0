#!/bin/sh
# Wraps rustc, so that the crates which read files report their coverage to libFuzzer and trap on overflow.
case " $* " in
*" --crate-name karush_expr "* | *" --crate-name karush_learn "* | *" --crate-name karush_read "* | \
    *" --crate-name karush_sdp "*)
    exec "$@" -C overflow-checks=on -C passes=sancov-module \
        -C llvm-args=-sanitizer-coverage-level=3 \
        -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
        -C llvm-args=-sanitizer-coverage-pc-table
    ;;
esac
exec "$@"
