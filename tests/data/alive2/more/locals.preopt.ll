define i8 @ends_early(i8 noundef %x) {
  %slot = alloca i8
  call void @llvm.lifetime.start.p0(i64 1, ptr %slot)
  store i8 %x, ptr %slot
  %r = load i8, ptr %slot
  call void @llvm.lifetime.end.p0(i64 1, ptr %slot)
  ret i8 %r
}

define i8 @starts_again(i8 noundef %x) {
  %slot = alloca i8
  call void @llvm.lifetime.start.p0(i64 1, ptr %slot)
  store i8 %x, ptr %slot
  %r = load i8, ptr %slot
  ret i8 %r
}

define i8 @ranged(i8 noundef %x) {
  %slot = alloca i8
  store i8 %x, ptr %slot
  %r = load i8, ptr %slot
  ret i8 %r
}

define i8 @other_way(i8 noundef %x, i1 noundef %c) {
entry:
  %slot = alloca i8
  store i8 0, ptr %slot
  br i1 %c, label %set, label %done
set:
  store i8 %x, ptr %slot
  br label %done
done:
  %r = load i8, ptr %slot
  ret i8 %r
}
