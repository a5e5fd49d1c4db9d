; The target lacks a local and a constant of the source. Each `wrong` function is miscompiled too.
@kept = external global ptr
@table = private constant [2 x i8] [i8 7, i8 8]

declare ptr @find(ptr, ptr)

define i8 @returned(i8 noundef %n) {
  %unused = alloca i8
  store i8 %n, ptr %unused
  %first = alloca i8
  %second = alloca i8
  store i8 1, ptr %first
  store i8 2, ptr %second
  %found = call ptr @find(ptr %first, ptr %second)
  %value = load i8, ptr %found
  %sum = add i8 %value, %n
  ret i8 %sum
}

define i8 @wrong_returned(i8 noundef %n) {
  %unused = alloca i8
  store i8 %n, ptr %unused
  %first = alloca i8
  %second = alloca i8
  store i8 1, ptr %first
  store i8 2, ptr %second
  %found = call ptr @find(ptr %first, ptr %second)
  %value = load i8, ptr %found
  %sum = add i8 %value, %n
  ret i8 %sum
}

define i8 @stored(i8 noundef %n) {
  %unused = alloca i8
  store i8 %n, ptr %unused
  %first = alloca i8
  %second = alloca i8
  store i8 1, ptr %first
  store i8 2, ptr %second
  store ptr %first, ptr @kept
  %found = call ptr @find(ptr %first, ptr %second)
  %value = load i8, ptr %found
  %sum = add i8 %value, %n
  ret i8 %sum
}

define i8 @folded(ptr noundef %p) {
  %first = load i8, ptr @table
  %value = load i8, ptr %p
  %sum = add i8 %value, %first
  ret i8 %sum
}

define i8 @wrong_folded(ptr noundef %p) {
  %first = load i8, ptr @table
  %value = load i8, ptr %p
  %sum = add i8 %value, %first
  ret i8 %sum
}
