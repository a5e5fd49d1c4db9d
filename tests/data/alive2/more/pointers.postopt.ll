@kept = external global ptr

declare ptr @find(ptr, ptr)

define i8 @returned(i8 noundef %n) {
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
  %first = alloca i8
  %second = alloca i8
  store i8 1, ptr %first
  store i8 2, ptr %second
  %found = call ptr @find(ptr %first, ptr %second)
  %value = load i8, ptr %found
  %sum = sub i8 %value, %n
  ret i8 %sum
}

define i8 @stored(i8 noundef %n) {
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
  %value = load i8, ptr %p
  %sum = add i8 %value, 7
  ret i8 %sum
}

define i8 @wrong_folded(ptr noundef %p) {
  %value = load i8, ptr %p
  %sum = add i8 %value, 8
  ret i8 %sum
}
