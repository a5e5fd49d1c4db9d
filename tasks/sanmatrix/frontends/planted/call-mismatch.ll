; The callee takes 64 bits, and gets 32.
define internal i64 @widen(i64 %number) noinline {
  ret i64 0
}

define i32 @main() {
  %ignored = call i64 @widen(i32 1)
  ret i32 0
}
