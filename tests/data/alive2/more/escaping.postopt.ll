declare void @send(ptr)
declare void @peek(ptr readonly captures(none))
declare void @set(ptr writeonly captures(none))
declare void @take(ptr byval(i32))
declare void @later()

define void @sent(i32 noundef %x) {
  %slot = alloca i32
  %sent = sub i32 %x, 1
  store i32 %sent, ptr %slot
  call void @send(ptr %slot)
  ret void
}

define void @right(i32 noundef %x) {
  %slot = alloca i32
  %right = shl i32 %x, 1
  store i32 %right, ptr %slot
  call void @send(ptr %slot)
  ret void
}

define i32 @filled() {
  %slot = alloca i32
  store i32 1, ptr %slot
  call void @send(ptr %slot)
  %filled = load i32, ptr %slot
  ret i32 1
}

define i32 @only_read() {
  %slot = alloca i32
  store i32 1, ptr %slot
  call void @peek(ptr %slot)
  %read = load i32, ptr %slot
  ret i32 1
}

define i32 @perhaps_set() {
  %slot = alloca i32
  call void @set(ptr %slot)
  %got = load i32, ptr %slot
  ret i32 %got
}

define void @copied(i32 noundef %x) {
  %slot = alloca i32
  %copied = sub i32 %x, 1
  store i32 %copied, ptr %slot
  call void @take(ptr byval(i32) %slot)
  ret void
}

define void @kept(i32 noundef %x) {
  %slot = alloca i32
  call void @send(ptr %slot)
  call void @later()
  ret void
}

define void @wiped() {
  %key = alloca [8 x i8]
  call void @llvm.memset.p0.i64(ptr %key, i8 0, i64 8, i1 false)
  ret void
}

define void @aligned(ptr align 8 %p) {
  call void @send(ptr align 8 %p)
  ret void
}
