; sanmatrix: finding heap-use-after-free
@last = internal global ptr null

declare ptr @malloc(i64)
declare void @free(ptr)

define i32 @main() {
  %block = call ptr @malloc(i64 4)
  store volatile ptr %block, ptr @last
  store volatile i32 1, ptr %block
  call void @free(ptr %block)
  %again = load volatile ptr, ptr @last
  ; Valgrind overlooks a read whose value is not used, unless it is told not to.
  %stale = load volatile i32, ptr %again
  ret i32 0
}
