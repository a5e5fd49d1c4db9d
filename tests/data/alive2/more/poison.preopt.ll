define ptr @payload(ptr noundef dereferenceable(2) %tag) {
  %at = getelementptr i8, ptr %tag, i64 16
  ret ptr %at
}

define i64 @span(ptr noundef %from, ptr noundef %to) {
  %a = ptrtoint ptr %from to i64
  %b = ptrtoint ptr %to to i64
  %r = sub i64 %b, %a
  ret i64 %r
}

define i8 @lane(i8 noundef %x) {
  %v = insertelement <2 x i8> zeroinitializer, i8 %x, i32 0
  %m = and <2 x i8> %v, <i8 -1, i8 0>
  %r = call i8 @llvm.vector.reduce.or.v2i8(<2 x i8> %m)
  ret i8 %r
}
