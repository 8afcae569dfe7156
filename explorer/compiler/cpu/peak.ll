; The tasks that peak.py times. Their arguments are a source, a target, a count of steps and a count of rounds.

; Each task copies its own part, again and again.
define void @copy(ptr %arguments, i64 %task) nounwind {
entry:
  %all = load {ptr, ptr, i64, i64}, ptr %arguments
  %source = extractvalue {ptr, ptr, i64, i64} %all, 0
  %target = extractvalue {ptr, ptr, i64, i64} %all, 1
  %steps = extractvalue {ptr, ptr, i64, i64} %all, 2
  %rounds = extractvalue {ptr, ptr, i64, i64} %all, 3
  %first = mul i64 %task, %steps
  %end = add i64 %first, %steps
  br label %round
round:
  %done = phi i64 [0, %entry], [%done.next, %again]
  br label %step
step:
  %at = phi i64 [%first, %round], [%at.next, %step]
  %from = getelementptr [$LINE x float], ptr %source, i64 %at
  %to = getelementptr [$LINE x float], ptr %target, i64 %at
  %line = load <$LINE x float>, ptr %from, align 64
  store <$LINE x float> %line, ptr %to, align 64
  %at.next = add i64 %at, 1
  %more = icmp ult i64 %at.next, %end
  br i1 %more, label %step, label %again
again:
  fence syncscope("singlethread") seq_cst
  %done.next = add i64 %done, 1
  %another = icmp ult i64 %done.next, %rounds
  br i1 %another, label %round, label %exit
exit:
  ret void
}

; Three vectors of four registers each: twelve chains of multiply-adds, none of which waits for another.
define void @multiply(ptr %arguments, i64 %task) nounwind {
entry:
  %kept = alloca <$WIDE x float>, align 64
  %all = load {ptr, ptr, i64, i64}, ptr %arguments
  %source = extractvalue {ptr, ptr, i64, i64} %all, 0
  %steps = extractvalue {ptr, ptr, i64, i64} %all, 2
  %a.first = load volatile <$WIDE x float>, ptr %source, align 64
  %b.first = load volatile <$WIDE x float>, ptr %source, align 64
  %c.first = load volatile <$WIDE x float>, ptr %source, align 64
  br label %step
step:
  %done = phi i64 [0, %entry], [%done.next, %step]
  %a = phi <$WIDE x float> [%a.first, %entry], [%a.next, %step]
  %b = phi <$WIDE x float> [%b.first, %entry], [%b.next, %step]
  %c = phi <$WIDE x float> [%c.first, %entry], [%c.next, %step]
  %a.next = call <$WIDE x float> @advance(<$WIDE x float> %a)
  %b.next = call <$WIDE x float> @advance(<$WIDE x float> %b)
  %c.next = call <$WIDE x float> @advance(<$WIDE x float> %c)
  %done.next = add i64 %done, 1
  %more = icmp ult i64 %done.next, %steps
  br i1 %more, label %step, label %exit
exit:
  store volatile <$WIDE x float> %a.next, ptr %kept, align 64
  store volatile <$WIDE x float> %b.next, ptr %kept, align 64
  store volatile <$WIDE x float> %c.next, ptr %kept, align 64
  ret void
}

; It settles at 3, far from overflow and from subnormals.
define internal <$WIDE x float> @advance(<$WIDE x float> %x) alwaysinline {
  %y = call <$WIDE x float> @llvm.fmuladd.v$WIDEf32(
      <$WIDE x float> %x, <$WIDE x float> splat (float 0.75), <$WIDE x float> splat (float 0.75))
  ret <$WIDE x float> %y
}

define i64 @ticks() nounwind {
  %now = call i64 @llvm.readcyclecounter()
  ret i64 %now
}
