declare void @take(ptr)
declare void @risk() memory(inaccessiblemem: readwrite)

define void @tail() {
  %slot = alloca i8
  store i8 1, ptr %slot
  call void @take(ptr %slot)
  ret void
}

define void @unwinds(ptr noundef %state) {
  store i8 7, ptr %state
  call void @risk()
  store i8 0, ptr %state
  ret void
}

define i8 @initializes(ptr noundef %cell) {
  %old = load i8, ptr %cell
  store i8 0, ptr %cell
  ret i8 %old
}

define i8 @tagged(i8 %n) {
  %twice = add i8 %n, %n, !lang.span !{i32 3}
  ret i8 %twice
}
