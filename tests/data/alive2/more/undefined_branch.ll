define i32 @f(i1 noundef %c, i32 noundef %x) {
  br i1 %c, label %sound, label %undefined
sound:
  %twice = mul i32 %x, 2
  ret i32 %twice
undefined:
  %nothing = load i32, ptr null
  ret i32 %nothing
}
