; Rounds up to a power of two. LLVM 21.1.8 miscompiles it (llvm-project issue 173787).
define i24 @f(i24 noundef %n, ptr noalias %unused) {
  %below = add i24 %n, -1
  %lead = call i24 @llvm.ctlz.i24(i24 %below, i1 false)
  %bits = sub i24 24, %lead
  %pow = shl i24 1, %bits
  %big = icmp ugt i24 %n, 1
  %r = select i1 %big, i24 %pow, i24 1
  ret i24 %r
}
