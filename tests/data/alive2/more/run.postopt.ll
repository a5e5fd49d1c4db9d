@total = global i32 0
declare void @log(i32)
declare ptr @malloc(i64)
%"a@b" = type { i32 }

define %"a@b" @quoted(i32 %x) {
  %made = insertvalue %"a@b" poison, i32 7, 0
  ret %"a@b" %made
}

define i32 @result(ptr %p) {
  %v = load atomic i32, ptr %p seq_cst, align 4
  %result = ashr i32 %v, 1
  ret i32 %result
}

define void @memory(i32 %x) {
  %old = atomicrmw or ptr @total, i32 %x seq_cst
  ret void
}

define void @calls(i32 %x) {
  fence seq_cst
  call void @log(i32 0)
  ret void
}

define ptr @heap(i32 %x) {
  fence seq_cst
  %block = call ptr @malloc(i64 4)
  store i32 1, ptr %block
  ret ptr %block
}

define void @ends(i1 %c) {
entry:
  fence seq_cst
  br label %loop
loop:
  br i1 %c, label %loop, label %end
end:
  ret void
}

define i1 @overflows(i32 %x) {
  fence seq_cst
  %next = add nsw i32 %x, 1
  %grew = icmp sgt i32 %next, %x
  ret i1 true
}

define i32 @unset(i1 %c) {
  fence seq_cst
  %slot = alloca i32
  %any = load i32, ptr %slot
  %unset = select i1 %c, i32 %any, i32 3
  ret i32 3
}

define i1 @outside(ptr %p, i64 %n) {
  fence seq_cst
  %far = getelementptr inbounds nuw i8, ptr %p, i64 %n
  %above = icmp uge ptr %far, %p
  ret i1 true
}
