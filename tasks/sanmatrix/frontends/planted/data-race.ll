; sanmatrix: finding data-race
@contested = internal global i64 0, align 8
@written = internal global i64 0, align 8

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @sched_yield()

define internal ptr @write_first(ptr %unused) {
  store volatile i64 1, ptr @contested, align 8
  store atomic i64 1, ptr @written monotonic, align 8
  ret ptr null
}

define i32 @main() {
entry:
  %other = alloca i64, align 8
  %started = call i32 @pthread_create(ptr %other, ptr null, ptr @write_first, ptr null)
  br label %wait
wait:
  %yielded = call i32 @sched_yield()
  %flag = load atomic i64, ptr @written monotonic, align 8
  %ready = icmp ne i64 %flag, 0
  br i1 %ready, label %race, label %wait
race:
  store volatile i64 2, ptr @contested, align 8
  %handle = load i64, ptr %other, align 8
  %joined = call i32 @pthread_join(i64 %handle, ptr null)
  ret i32 %joined
}
