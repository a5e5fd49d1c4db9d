declare ptr @aligned_alloc(i64, i64)
declare ptr @malloc(i64)
declare ptr @_Znwm(i64)
declare ptr @memcpy(ptr, ptr, i64)
declare void @handle(ptr, ...)
declare i32 @outside(i32)

define ptr @aligned(i8 noundef %x) {
  %block = call ptr @aligned_alloc(i64 16, i64 16)
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %fill
fill:
  store i8 %x, ptr %block
  br label %done
done:
  ret ptr %block
}

define ptr @plain(i8 noundef %x) {
  %block = call ptr @malloc(i64 1)
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %fill
fill:
  store i8 %x, ptr %block
  br label %done
done:
  ret ptr %block
}

define ptr @family() {
  %block = call ptr @malloc(i64 1)
  ret ptr %block
}

define void @copied(ptr noundef %to) {
  %byte = alloca i8
  store i8 1, ptr %byte
  call ptr @memcpy(ptr %to, ptr %byte, i64 1)
  ret void
}

define void @forwards(ptr %self, ...) {
  musttail call void (ptr, ...) @handle(ptr %self, ...)
  ret void
}

; The callee's promise is false, and its caller relies on it.
define i32 @noisy(i32 noundef %x) {
  %r = call i32 @outside(i32 %x)
  ret i32 %r
}

define i32 @trusting(i32 noundef %x) {
  %a = call i32 @noisy(i32 %x)
  %b = call i32 @noisy(i32 %x)
  ret i32 %b
}

define i8 @double(i8 noundef %x) {
  %r = shl i8 %x, 1
  ret i8 %r
}

define i8 @right_thunk(i8 noundef %x) {
  %r = add i8 %x, %x
  ret i8 %r
}

define i8 @wrong_thunk(i8 noundef %x) {
  %r = mul i8 %x, %x
  ret i8 %r
}
