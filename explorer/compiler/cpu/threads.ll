; The thread pool. A launch gives each thread a run of neighbouring tasks, so that memory streams, and the next kernel
; finds in a core's cache what the last one left there. A thread that has done its own takes from the end of another's.
; Whoever holds a task may read the job, since the launch cannot end before that task does.

@busy = internal global i32 0, align 64
@launches = internal global i64 0, align 64
@finished = internal global i64 0, align 64
@runs = internal global [256 x [8 x i64]] zeroinitializer, align 64 ; a cache line each: the end << 32 | the first
@job.function = internal global ptr null, align 64
@job.arguments = internal global ptr null
@job.flag = internal global ptr null
@job.runs = internal global i64 1
@worker.count = internal global i64 0, align 64
@worker.asleep = internal global [256 x i32] zeroinitializer, align 64
@worker.locks = internal global [256 x ptr] zeroinitializer
@worker.most = internal global i64 0
@worker.stack = internal global i64 0
@guard.key = internal global i64 0 ; of each thread's innermost guard: a call's cancel flag, and then a jmp_buf
@never = internal global i32 0
@explorer_stopping = global i32 0, align 64 ; how many calls are cancelled and have not yet returned

declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i32 @sched_yield()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, i64)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

define void @explorer_prepare(i64 %workers, i64 %stack) nounwind {
  store i64 %workers, ptr @worker.most
  store i64 %stack, ptr @worker.stack
  %made = call i32 @pthread_key_create(ptr @guard.key, ptr null)
  ret void
}

; In a forked child, which has no workers, and no call that another thread was in.
define void @explorer_forget() nounwind {
  store i64 0, ptr @worker.count
  store i32 0, ptr @busy
  store i32 0, ptr @explorer_stopping
  call void @llvm.memset.p0.i64(ptr @runs, i8 0, i64 16384, i1 false)
  call void @llvm.memset.p0.i64(ptr @worker.asleep, i8 0, i64 1024, i1 false)
  ret void
}

; Starts workers until there are `wanted`. If the system refuses one, the others take its tasks.
define internal void @hire(i64 %wanted) nounwind {
entry:
  %settings = alloca [32 x i64], align 16
  %handle = alloca ptr
  br label %count
count:
  %number = load i64, ptr @worker.count
  %few = icmp slt i64 %number, %wanted
  br i1 %few, label %start, label %enough
start:
  %lock = call ptr @PyThread_allocate_lock()
  %held = call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  %slot = getelementptr ptr, ptr @worker.locks, i64 %number
  store ptr %lock, ptr %slot
  %stack = load i64, ptr @worker.stack
  %blank = call i32 @pthread_attr_init(ptr %settings)
  %sized = call i32 @pthread_attr_setstacksize(ptr %settings, i64 %stack)
  %started = call i32 @pthread_create(ptr %handle, ptr %settings, ptr @worker, i64 %number)
  %freed = call i32 @pthread_attr_destroy(ptr %settings)
  %more = add i64 %number, 1
  store i64 %more, ptr @worker.count
  br label %count
enough:
  ret void
}

; Calls the function unless the flag is set. A poll that finds it set later comes straight back here. Only generated
; code polls, and that holds nothing which would have to be released.
define internal void @guarded(ptr %function, ptr %arguments, i64 %task, ptr %flag) nounwind noinline {
entry:
  %guard = alloca [80 x i64], align 16
  %key = load i64, ptr @guard.key
  %outer = call ptr @pthread_getspecific(i64 %key)
  store ptr %flag, ptr %guard
  %place = getelementptr i64, ptr %guard, i64 2
  %jumped = call i32 @_setjmp(ptr %place) returns_twice
  %cancelled = load atomic i32, ptr %flag seq_cst, align 4
  %goes = icmp eq i32 %cancelled, 0
  br i1 %goes, label %run, label %leave
run:
  %entered = call i32 @pthread_setspecific(i64 %key, ptr %guard)
  call void %function(ptr %arguments, i64 %task)
  br label %leave
leave:
  %left = call i32 @pthread_setspecific(i64 %key, ptr %outer)
  ret void
}

define internal ptr @own_flag() nounwind {
entry:
  %key = load i64, ptr @guard.key
  %guard = call ptr @pthread_getspecific(i64 %key)
  %none = icmp eq ptr %guard, null
  br i1 %none, label %unguarded, label %inside
unguarded:
  ret ptr @never
inside:
  %flag = load ptr, ptr %guard
  ret ptr %flag
}

define void @explorer_poll() nounwind {
entry:
  %stopping = load atomic i32, ptr @explorer_stopping seq_cst, align 4
  %any = icmp ne i32 %stopping, 0
  br i1 %any, label %ask, label %resume
ask:
  %flag = call ptr @own_flag()
  %cancelled = load atomic i32, ptr %flag seq_cst, align 4
  %goes = icmp eq i32 %cancelled, 0
  br i1 %goes, label %resume, label %jump
jump:
  %key = load i64, ptr @guard.key
  %guard = call ptr @pthread_getspecific(i64 %key)
  %place = getelementptr i64, ptr %guard, i64 2
  call void @_longjmp(ptr %place, i32 1)
  unreachable
resume:
  ret void
}

; A call is a table of i64: its cancel flag, its state, the function, and then the function's arguments.
; The state is 1 while it runs, and 2 once it counts in `explorer_stopping`.
define void @explorer_run(ptr %call) nounwind {
  %state = getelementptr i64, ptr %call, i64 1
  %slot = getelementptr i64, ptr %call, i64 2
  %arguments = getelementptr i64, ptr %call, i64 3
  %function = load ptr, ptr %slot
  store atomic i32 1, ptr %state seq_cst, align 4
  call void @guarded(ptr %function, ptr %arguments, i64 0, ptr %call)
  %was = atomicrmw xchg ptr %state, i32 0 seq_cst
  %counted = icmp eq i32 %was, 2
  br i1 %counted, label %uncount, label %done
uncount:
  %before = atomicrmw sub ptr @explorer_stopping, i32 1 seq_cst
  br label %done
done:
  ret void
}

define void @explorer_cancel(ptr %call) nounwind {
  %state = getelementptr i64, ptr %call, i64 1
  %before = atomicrmw add ptr @explorer_stopping, i32 1 seq_cst
  store atomic i32 1, ptr %call seq_cst, align 4
  %swap = cmpxchg ptr %state, i32 1, i32 2 seq_cst seq_cst
  %counts = extractvalue {i32, i1} %swap, 1
  br i1 %counts, label %done, label %uncount
uncount:
  %after = atomicrmw sub ptr @explorer_stopping, i32 1 seq_cst
  br label %done
done:
  ret void
}

define internal void @run_tasks(i64 %thread) nounwind {
entry:
  %runs = load atomic i64, ptr @job.runs seq_cst, align 8
  br label %visit
visit:
  %step = phi i64 [0, %entry], [%step.next, %leave]
  %done.before = phi i64 [0, %entry], [%done, %leave]
  %beyond = add i64 %thread, %step
  %owner = urem i64 %beyond, %runs
  %place = getelementptr [8 x i64], ptr @runs, i64 %owner
  %own = icmp eq i64 %owner, %thread
  br label %look
look:
  %done = phi i64 [%done.before, %visit], [%done, %take], [%done.more, %run]
  %left = load atomic i64, ptr %place seq_cst, align 8
  %first = and i64 %left, u0xffffffff
  %end = lshr i64 %left, 32
  %any = icmp ult i64 %first, %end
  br i1 %any, label %take, label %leave
take:
  %change = select i1 %own, i64 1, i64 -4294967296
  %fewer = add i64 %left, %change
  %swap = cmpxchg ptr %place, i64 %left, i64 %fewer seq_cst seq_cst
  %taken = extractvalue {i64, i1} %swap, 1
  br i1 %taken, label %run, label %look
run:
  %function = load ptr, ptr @job.function
  %arguments = load ptr, ptr @job.arguments
  %last = sub i64 %end, 1
  %task = select i1 %own, i64 %first, i64 %last
  %flag = load ptr, ptr @job.flag
  call void @guarded(ptr %function, ptr %arguments, i64 %task, ptr %flag)
  %done.more = add i64 %done, 1
  br label %look
leave:
  %step.next = add i64 %step, 1
  %another = icmp ult i64 %step.next, %runs
  br i1 %another, label %visit, label %end.all
end.all:
  %worked = icmp ne i64 %done, 0
  br i1 %worked, label %report, label %idle
report:
  ; An atomic also drains the stores that went past the cache.
  %before = atomicrmw add ptr @finished, i64 %done seq_cst
  ret void
idle:
  ret void
}

; Spins for about a tenth of a millisecond, so that the next kernel finds it awake, and then sleeps.
define internal void @worker(i64 %number) nounwind {
entry:
  %flag = getelementptr i32, ptr @worker.asleep, i64 %number
  %slot = getelementptr ptr, ptr @worker.locks, i64 %number
  %lock = load ptr, ptr %slot
  %thread = add i64 %number, 1
  br label %work
work:
  %seen = load atomic i64, ptr @launches seq_cst, align 8
  call void @run_tasks(i64 %thread)
  br label %spin
spin:
  %turn = phi i32 [0, %work], [%next, %idle]
  %latest = load atomic i64, ptr @launches seq_cst, align 8
  %any = icmp ne i64 %latest, %seen
  br i1 %any, label %work, label %idle
idle:
  call void @relax()
  %next = add i32 %turn, 1
  %patient = icmp ult i32 %next, 5000
  br i1 %patient, label %spin, label %tired
tired:
  store atomic i32 1, ptr %flag seq_cst, align 4
  %late = load atomic i64, ptr @launches seq_cst, align 8
  %missed = icmp ne i64 %late, %seen
  br i1 %missed, label %retract, label %sleep
retract:
  ; If a launch saw the flag first, it releases the lock, and that must be consumed.
  %was = atomicrmw xchg ptr %flag, i32 0 seq_cst
  %unseen = icmp eq i32 %was, 1
  br i1 %unseen, label %work, label %sleep
sleep:
  %woken = call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %work
}

; A caller that finds the pool taken runs its tasks alone, with the same results.
define void @explorer_parallel(ptr %function, ptr %arguments, i64 %tasks) nounwind {
entry:
  %beyond.two = sub i64 %tasks, 2
  %several = icmp ult i64 %beyond.two, u0x7fffffff
  br i1 %several, label %claim, label %alone
claim:
  %was = atomicrmw xchg ptr @busy, i32 1 seq_cst
  %free = icmp eq i32 %was, 0
  br i1 %free, label %publish, label %alone
alone:
  %task = phi i64 [0, %entry], [0, %claim], [%task.next, %one]
  %more = icmp slt i64 %task, %tasks
  br i1 %more, label %one, label %done
one:
  call void %function(ptr %arguments, i64 %task)
  call void @explorer_poll()
  %task.next = add i64 %task, 1
  br label %alone
publish:
  store ptr %function, ptr @job.function
  store ptr %arguments, ptr @job.arguments
  %cancel = call ptr @own_flag()
  store ptr %cancel, ptr @job.flag
  store atomic i64 0, ptr @finished release, align 8
  %workers = load i64, ptr @worker.most
  %others = sub i64 %tasks, 1
  %wanted = call i64 @llvm.smin.i64(i64 %workers, i64 %others)
  call void @hire(i64 %wanted)
  %runs = add i64 %wanted, 1
  store atomic i64 %runs, ptr @job.runs release, align 8
  br label %deal
deal:
  %owner = phi i64 [0, %publish], [%owner.next, %deal]
  %first = phi i64 [0, %publish], [%end, %deal]
  %owner.next = add i64 %owner, 1
  %scaled = mul i64 %tasks, %owner.next
  %end = udiv i64 %scaled, %runs
  %high = shl i64 %end, 32
  %run = or i64 %high, %first
  %place = getelementptr [8 x i64], ptr @runs, i64 %owner
  store atomic i64 %run, ptr %place release, align 8
  %undealt = icmp ult i64 %owner.next, %runs
  br i1 %undealt, label %deal, label %announce
announce:
  %earlier = atomicrmw add ptr @launches, i64 1 seq_cst
  br label %rouse
rouse:
  %number = phi i64 [0, %announce], [%number.next, %check], [%number.next, %wake]
  %another = icmp slt i64 %number, %wanted
  br i1 %another, label %check, label %help
check:
  %number.next = add i64 %number, 1
  %flag = getelementptr i32, ptr @worker.asleep, i64 %number
  %state = atomicrmw xchg ptr %flag, i32 0 seq_cst
  %sleeps = icmp eq i32 %state, 1
  br i1 %sleeps, label %wake, label %rouse
wake:
  %slot = getelementptr ptr, ptr @worker.locks, i64 %number
  %lock = load ptr, ptr %slot
  call void @PyThread_release_lock(ptr %lock)
  br label %rouse
help:
  call void @run_tasks(i64 0)
  br label %wait
wait:
  %turn = phi i64 [0, %help], [%turn.next, %pause], [%turn.next, %yield]
  %ended = load atomic i64, ptr @finished seq_cst, align 8
  %all = icmp eq i64 %ended, %tasks
  br i1 %all, label %release, label %pause
pause:
  call void @relax()
  %turn.next = add i64 %turn, 1
  %long = icmp ugt i64 %turn, 4000
  br i1 %long, label %yield, label %wait
yield:
  %yielded = call i32 @sched_yield()
  br label %wait
release:
  store atomic i32 0, ptr @busy seq_cst, align 4
  call void @explorer_poll() ; the next kernel must not read what this one left half done
  br label %done
done:
  ret void
}
