declare void @take(ptr)
declare void @risk() memory(inaccessiblemem: readwrite)

define void @tail() {
  %slot = alloca i8
  store i8 1, ptr %slot
  tail call void @take(ptr %slot)
  ret void
}

define void @unwinds(ptr noundef %state) {
  call void @risk()
  store i8 0, ptr %state
  ret void
}

define i8 @initializes(ptr noundef initializes((0, 1)) %cell) {
  %old = load i8, ptr %cell
  store i8 0, ptr %cell
  ret i8 %old
}

define i8 @tagged(i8 %n) {
  %twice = shl i8 %n, 1, !lang.span !{i32 3}
  ret i8 %twice
}
