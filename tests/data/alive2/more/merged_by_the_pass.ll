; LLVM 21's MergeFunctions does not tell these apart, so the second becomes poison outside its object.
define ptr @inside(ptr noundef %p, i64 noundef %i) {
  %row = mul i64 %i, 3
  %column = add i64 %row, 2
  %at = getelementptr inbounds i16, ptr %p, i64 %column
  ret ptr %at
}

define ptr @outside(ptr noundef %p, i64 noundef %i) unnamed_addr {
  %row = mul i64 %i, 3
  %column = add i64 %row, 2
  %at = getelementptr i16, ptr %p, i64 %column
  ret ptr %at
}

define ptr @same(ptr noundef %p, i64 noundef %i) {
  %row = mul i64 %i, 3
  %column = add i64 %row, 2
  %at = getelementptr inbounds i16, ptr %p, i64 %column
  ret ptr %at
}

define internal ptr @private(ptr noundef %p, i64 noundef %i) {
  %row = mul i64 %i, 3
  %column = add i64 %row, 2
  %at = getelementptr i16, ptr %p, i64 %column
  ret ptr %at
}

define ptr @user(ptr noundef %p) {
  %at = call ptr @private(ptr %p, i64 7)
  ret ptr %at
}
