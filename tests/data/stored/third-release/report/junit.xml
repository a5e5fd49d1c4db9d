<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="sanmatrix" tests="45" failures="5" errors="0" skipped="1">
  <testsuite name="programs-irsan-O0-t1-linux-x86_64" time="13.512" tests="40" failures="5" errors="0" skipped="0">
    <testcase classname="programs-irsan-O0-t1-linux-x86_64" name="build/work/programs-irsan-O0-t1-linux-x86_64/made.tiny" time="0.528">
      <failure type="finding" message="heap-buffer-overflow at build/results/programs-irsan-O0-t1-linux-x86_64.shard-1-of-2/cases/build_work_programs-irsan-O0-t1-linux-x86_64_made.tiny-47c0544322/program/made.ll:13">==23553==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x7b8672be0014 at pc 0x55eb9cc1e4c3 bp 0x7ffdbf1b3c60 sp 0x7ffdbf1b3c58
WRITE of size 4 at 0x7b8672be0014 thread T0
    #0 0x55eb9cc1e4c2 in tiny_main /src/project/build/cache/7ddf710261d0c8ede2d14da01fa69b5a.e844bb04/made.ll:13
    #1 0x55eb9cc20553 in main /src/project/tiny/tiny_runtime.c:10:3
    #2 0x7f6673e45249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16
    #3 0x7f6673e45304 in __libc_start_main csu/../csu/libc-start.c:360:3
    #4 0x55eb9cc1cf20 in _start (/src/project/build/cache/7ddf710261d0c8ede2d14da01fa69b5a.e844bb04/program+0xdf20)

0x7b8672be0014 is located 0 bytes after 4-byte region [0x7b8672be0010,0x7b8672be0014)
allocated by thread T0 here:
    #0 0x7f667415f849 in calloc /usr/local/src/conda/compiler-rt-packages-21.1.8/compiler-rt/lib/asan/asan_malloc_linux.cpp:74:3
    #1 0x55eb9cc1e3ae in tiny_main /src/project/build/cache/7ddf710261d0c8ede2d14da01fa69b5a.e844bb04/made.ll:9
    #2 0x7f6673e45249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16

SUMMARY: AddressSanitizer: heap-buffer-overflow /src/project/build/cache/7ddf710261d0c8ede2d14da01fa69b5a.e844bb04/made.ll:13 in tiny_main
rerun: nox -s programs-irsan-O0-t1-linux-x86_64 -- --only build/work/programs-irsan-O0-t1-linux-x86_64/made.tiny
replay: /opt/venv/bin/python /src/project/build/results/programs-irsan-O0-t1-linux-x86_64.shard-1-of-2/cases/build_work_programs-irsan-O0-t1-linux-x86_64_made.tiny-47c0544322/replay.py</failure>
    </testcase>
    <testcase classname="programs-irsan-O0-t1-linux-x86_64" name="t/linked.tiny" time="0.519">
      <failure type="finding" message="heap-use-after-free at tiny/tiny_runtime.c:7">==23562==ERROR: AddressSanitizer: heap-use-after-free on address 0x7be27cfe0010 at pc 0x5615f6b4c3e6 bp 0x7fff90e14d20 sp 0x7fff90e14d18
READ of size 4 at 0x7be27cfe0010 thread T0
    #0 0x5615f6b4c3e5 in tiny_show /src/project/tiny/tiny_runtime.c:7:46
    #1 0x5615f6b4a418 in tiny_main /src/project/build/cache/145a232e73f438fc583c7cad96d58097.0340ec3b/linked.ll:16
    #2 0x5615f6b4c423 in main /src/project/tiny/tiny_runtime.c:10:3
    #3 0x7fc27e245249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16
    #4 0x7fc27e245304 in __libc_start_main csu/../csu/libc-start.c:360:3
    #5 0x5615f6b48ea0 in _start (/src/project/build/cache/145a232e73f438fc583c7cad96d58097.0340ec3b/program+0xdea0)

0x7be27cfe0010 is located 0 bytes inside of 4-byte region [0x7be27cfe0010,0x7be27cfe0014)
freed by thread T0 here:
    #0 0x7fc27e55e4d2 in free.part.0 /usr/local/src/conda/compiler-rt-packages-21.1.8/compiler-rt/lib/asan/asan_malloc_linux.cpp:51:3
    #1 0x5615f6b4a3c6 in tiny_main /src/project/build/cache/145a232e73f438fc583c7cad96d58097.0340ec3b/linked.ll:13
    #2 0x7fc27e245249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16

previously allocated by thread T0 here:
    #0 0x7fc27e55f849 in calloc /usr/local/src/conda/compiler-rt-packages-21.1.8/compiler-rt/lib/asan/asan_malloc_linux.cpp:74:3
    #1 0x5615f6b4a315 in tiny_main /src/project/build/cache/145a232e73f438fc583c7cad96d58097.0340ec3b/linked.ll:9
    #2 0x7fc27e245249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16

SUMMARY: AddressSanitizer: heap-use-after-free /src/project/tiny/tiny_runtime.c:7:46 in tiny_show
rerun: nox -s programs-irsan-O0-t1-linux-x86_64 -- --only t/linked.tiny
replay: /opt/venv/bin/python /src/project/build/results/programs-irsan-O0-t1-linux-x86_64.shard-1-of-2/cases/t_linked.tiny-4218a09dee/replay.py</failure>
    </testcase>
    <testcase classname="programs-irsan-O0-t1-linux-x86_64" name="t/generated.tiny" time="0.594">
      <failure type="finding" message="heap-use-after-free at build/results/programs-irsan-O0-t1-linux-x86_64.shard-2-of-2/cases/t_generated.tiny-c8e741e2fe/program/generated.ll:16">==23925==ERROR: AddressSanitizer: heap-use-after-free on address 0x7b25443e0010 at pc 0x560393e0c5ff bp 0x7fff7d811610 sp 0x7fff7d811608
READ of size 4 at 0x7b25443e0010 thread T0
    #0 0x560393e0c5fe in tiny_main /src/project/build/cache/55ebee2ca1b1ddc806cbebac59c8b551.6202ac39/generated.ll:16
    #1 0x560393e0e633 in main /src/project/tiny/tiny_runtime.c:10:3
    #2 0x7f0545617249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16
    #3 0x7f0545617304 in __libc_start_main csu/../csu/libc-start.c:360:3
    #4 0x560393e0afe0 in _start (/src/project/build/cache/55ebee2ca1b1ddc806cbebac59c8b551.6202ac39/program+0xdfe0)

0x7b25443e0010 is located 0 bytes inside of 4-byte region [0x7b25443e0010,0x7b25443e0014)
freed by thread T0 here:
    #0 0x7f054595e4d2 in free.part.0 /usr/local/src/conda/compiler-rt-packages-21.1.8/compiler-rt/lib/asan/asan_malloc_linux.cpp:51:3
    #1 0x560393e0c521 in tiny_main /src/project/build/cache/55ebee2ca1b1ddc806cbebac59c8b551.6202ac39/generated.ll:13
    #2 0x7f0545617249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16

previously allocated by thread T0 here:
    #0 0x7f054595f849 in calloc /usr/local/src/conda/compiler-rt-packages-21.1.8/compiler-rt/lib/asan/asan_malloc_linux.cpp:74:3
    #1 0x560393e0c478 in tiny_main /src/project/build/cache/55ebee2ca1b1ddc806cbebac59c8b551.6202ac39/generated.ll:9
    #2 0x7f0545617249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16

SUMMARY: AddressSanitizer: heap-use-after-free /src/project/build/cache/55ebee2ca1b1ddc806cbebac59c8b551.6202ac39/generated.ll:16 in tiny_main
rerun: nox -s programs-irsan-O0-t1-linux-x86_64 -- --only t/generated.tiny
replay: /opt/venv/bin/python /src/project/build/results/programs-irsan-O0-t1-linux-x86_64.shard-2-of-2/cases/t_generated.tiny-c8e741e2fe/replay.py</failure>
    </testcase>
    <testcase classname="programs-irsan-O0-t1-linux-x86_64" name="t/promise.ll" time="0.504">
      <failure type="finding" message="false-effect at t/promise.ll:3">/src/project/t/promise.ll:3: runtime error: the function's memory(...) rules out this memory; it is read at /src/project/t/promise.ll:4
    #0 0x7f4ab2f6d92b in __sanitizer_print_stack_trace /usr/local/src/conda/compiler-rt-packages-21.1.8/compiler-rt/lib/asan/asan_stack.cpp:87:3
    #1 0x5568ce9bb281 in __ubsan_ir_print report.c
    #2 0x5568ce9bb0bf in __ubsan_ir_broken report.c
    #3 0x5568ce9ba9c6 in __irsan_deed watches.c
    #4 0x5568ce9ba1ea in next /src/project/t/promise.ll:4
    #5 0x5568ce9ba215 in main /src/project/t/promise.ll:9
    #6 0x7f4ab2c45249 in __libc_start_call_main csu/../sysdeps/nptl/libc_start_call_main.h:58:16
    #7 0x7f4ab2c45304 in __libc_start_main csu/../csu/libc-start.c:360:3
    #8 0x5568ce9b8d60 in _start (/src/project/build/cache/fab361194f5b08c3dae5dbbdc14e8bdf.cdc23ff1/program+0x6d60)

SUMMARY: UndefinedBehaviorSanitizer: false-effect /src/project/t/promise.ll:3
rerun: nox -s programs-irsan-O0-t1-linux-x86_64 -- --only t/promise.ll
replay: /opt/venv/bin/python /src/project/build/results/programs-irsan-O0-t1-linux-x86_64.shard-2-of-2/cases/t_promise.ll-7848ecb157/replay.py</failure>
    </testcase>
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/c/clean" time="0.180" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/c/heap-use-after-free" time="0.626" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/c/signed-integer-overflow" time="0.429" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/call-mismatch" time="0.547" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/clean" time="0.054" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-aliasing" time="0.444" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-bound" time="0.453" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-effect" time="0.551" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-value" time="0.515" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/heap-use-after-free" time="0.735" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/memory-leak" time="0.387" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/signed-integer-overflow" time="0.790" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/stack-misuse" time="0.394" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/c/clean" time="0.076" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/c/heap-use-after-free" time="0.287" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/c/signed-integer-overflow" time="0.401" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/call-mismatch" time="0.421" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/call-mismatch/ir" time="0.474" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/clean" time="0.048" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/clean/ir" time="0.215" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-aliasing" time="0.390" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-aliasing/ir" time="0.563" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-bound" time="0.405" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-bound/ir" time="0.514" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-effect" time="0.389" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-effect/ir" time="0.539" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-value" time="0.335" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/false-value/ir" time="0.585" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/heap-use-after-free" time="0.403" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/heap-use-after-free/ir" time="0.544" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/memory-leak" time="0.218" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/signed-integer-overflow" time="0.391" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/signed-integer-overflow/ir" time="0.465" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/stack-misuse" time="0.304" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64.controls" name="control/ir/stack-misuse/ir" time="0.537" />
    <testcase classname="programs-irsan-O0-t1-linux-x86_64" name="(cell)">
      <failure message="failed: shard 1/2: failing cases: 2 finding; shard 2/2: failing cases: 2 finding" />
    </testcase>
  </testsuite>
  <testsuite name="reliability-none-O2-t1-4-linux-x86_64" time="3.119" tests="5" failures="0" errors="0" skipped="1">
    <testcase classname="reliability-none-O2-t1-4-linux-x86_64" name="memory" time="0.000">
      <skipped message="skipped: too few samples to tell growth: 4 of 10" />
    </testcase>
    <testcase classname="reliability-none-O2-t1-4-linux-x86_64" name="probe.c" time="1.015" />
    <testcase classname="reliability-none-O2-t1-4-linux-x86_64.controls" name="control/c/clean" time="0.389" />
    <testcase classname="reliability-none-O2-t1-4-linux-x86_64.controls" name="control/c/wrong-exit" time="0.384" />
    <testcase classname="reliability-none-O2-t1-4-linux-x86_64.controls" name="control/leak" time="1.011" />
  </testsuite>
</testsuites>
