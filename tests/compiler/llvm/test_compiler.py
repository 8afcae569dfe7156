import subprocess
import sys
from multiprocessing.connection import wait

import pytest

import explorer
from explorer.compiler.llvm import cache, compiler
from explorer.compiler.llvm.compiler import Job, compile_all
from explorer.compiler.llvm.native import host_machine
from explorer.compiler.machines import gpu_machine
from tests.programs import module

ANSWER = "define i32 @f() { ret i32 42 }"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HLO_EXPLORER_CACHE", str(tmp_path))
    return tmp_path


def watch_sending(monkeypatch):
    sent, send = [], compiler._LlvmWorker.send
    monkeypatch.setattr(
        compiler._LlvmWorker, "send", lambda worker, job: (sent.append((worker, job)), send(worker, job))
    )
    return sent


def test_an_abort_in_llvm_is_an_error_and_the_next_job_works(empty_cache):
    fatal = 'target triple = "nvptx64-nvidia-cuda"\n@shared = addrspace(3) global i32 1'
    with pytest.raises(explorer.HloError, match="LLVM stopped"):
        compile_all([Job.of(fatal, gpu_machine("sm_90"), "short", "text")])
    assert b"42" in compile_all([Job.of(ANSWER, host_machine(), "short", "text")])[0][1]


def test_bad_ir_is_refused_in_llvms_words(empty_cache):
    with pytest.raises(explorer.HloError, match="undefined value"):
        compile_all([Job.of("define i32 @f() { ret i32 %x }", host_machine(), "short", "object")])


def test_a_worker_is_replaced_before_it_has_leaked_much(empty_cache, monkeypatch):
    monkeypatch.setattr(compiler, "_JOBS_PER_WORKER", 2)
    monkeypatch.setattr(compiler, "_idle", [])
    sent = watch_sending(monkeypatch)
    compile_all([Job.of(ANSWER.replace("42", str(k)), host_machine(), "short", "object") for k in range(4)])
    workers = [worker for worker, _ in sent]
    assert workers[0] is workers[1] is not workers[2] and not any(worker.is_alive for worker in workers)


def test_a_fork_while_another_library_is_inside_llvmlite():
    script = """if True:
        import os, signal, threading, time
        import llvmlite.binding as llvm
        from explorer.compiler.llvm.native import Library, host_machine

        def stay_inside():
            with llvm.ffi.lib._lock:
                inside.set()
                time.sleep(0.2)

        host_machine()
        inside = threading.Event()
        threading.Thread(target=stay_inside).start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(20)
            Library([], {}, [])
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)


def test_a_damaged_entry_is_rebuilt(empty_cache):
    job = Job.of(ANSWER, host_machine(), "short", "object")
    first = compile_all([job])
    (entry,) = empty_cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert cache.fetch(job.key) is None
    assert compile_all([job]) == first == [cache.fetch(job.key)]


def test_an_entry_under_anothers_name_is_damaged(empty_cache):
    cache.store("a", (b"code",))
    (empty_cache / "a.code").rename(empty_cache / "b.code")
    assert cache.fetch("b") is None


def test_a_read_only_cache_serves(empty_cache, monkeypatch):
    def refuse(_):
        raise PermissionError

    cache.store("a", (b"code",))
    monkeypatch.setattr(cache.os, "utime", refuse)
    assert cache.fetch("a") == (b"code",)


def test_the_cache_drops_what_was_used_longest_ago(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for age, key in enumerate("cba"):
        cache.store(key, (bytes(1000),))
        cache.os.utime(empty_cache / f"{key}.code", (0, 1000 - age))
    cache.trim()
    assert [key for key in "abc" if cache.fetch(key)] == ["b", "c"]


def test_equal_kernels_compile_once_whatever_their_names(empty_cache, monkeypatch):
    def layers(prefix, last):
        lines = [f"{prefix}{k + 1} = sine({prefix}{k})" for k in range(6)]
        return module(f"{prefix}0 = f32[77] parameter(0)", *lines, f"ROOT end = {last}({prefix}6)")

    explorer.compile(layers("a", "abs"))  # the thread pool is compiled too
    sent = watch_sending(monkeypatch)
    explorer.compile(layers("a", "abs"), fusion=False)
    assert len(sent) == 4  # sine of an argument, sine of a temporary, abs, and main
    explorer.compile(layers("b", "negate"), fusion=False)
    assert len(sent) == 6


def test_kernels_compile_side_by_side_and_while_more_are_made(empty_cache, monkeypatch):
    monkeypatch.setattr(compiler, "usable_cores", lambda: 2)
    monkeypatch.setattr(compiler, "_TEXT_PER_WORKER", 1)
    monkeypatch.setattr(compiler, "wait", lambda busy, timeout: [] if timeout == 0 else wait(busy))
    sent = watch_sending(monkeypatch)
    jobs = [Job.of(ANSWER.replace("42", str(k)), host_machine(), "short", "text") for k in (11, 22, 33)]
    with compiler.Batch() as batch:
        for job in jobs:
            batch.add(job)
        assert [job for _, job in sent] == jobs[:2] and sent[0][0] is not sent[1][0]
        outputs = batch.finish()
    assert all(b"ret i32 %d" % k in outputs[job][0] for k, job in zip((11, 22, 33), jobs))


def test_another_process_finds_the_code_in_the_cache(empty_cache):
    text = module("x = f32[77] parameter(0)", "ROOT y = sine(x)")
    script = f"import explorer; program = explorer.compile({text!r}); print(program([0.0] * 77).sum())"
    subprocess.run([sys.executable, "-c", script], check=True)
    with_no_llvm = f"from explorer.compiler.llvm import compiler; compiler._take_worker = None; {script}"
    assert subprocess.check_output([sys.executable, "-c", with_no_llvm]).strip() == b"0.0"


def test_the_key_depends_on_the_text_the_processor_and_the_versions(monkeypatch):
    job = Job.of(ANSWER, host_machine(), "short", "object")
    changes = [{}, {"text": ANSWER + " "}, {"processor": "other"}, {"features": "+other"}, {"level": 3}]
    keys = {job._replace(**change).key for change in changes}
    monkeypatch.setattr(compiler, "_VERSIONS", b"later")
    assert len(keys | {job.key}) == len(changes) + 1


def test_storing_keeps_the_cache_within_its_bound(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 5000)
    monkeypatch.setattr(cache, "_STORES_PER_TRIM", 25)
    for k in range(100):
        cache.store(str(k), (bytes(1000),))
    assert len(list(empty_cache.iterdir())) <= 4 + 25


def test_a_loop_on_scalars_is_one_function_with_its_state_in_registers(empty_cache, monkeypatch):
    state = "(s32[], f32[], s32[])"
    unpack = f"s = {state} parameter(0)\n" + "".join(
        f"{name} = get-tuple-element(s), index={k}\n" for k, name in enumerate("izn")
    )
    text = f"""
    test {{ {unpack} ROOT more = compare(i, n), direction=LT }}
    step {{ {unpack} one = s32[] constant(1)\n j = add(i, one)\n w = add(z, z)\n ROOT t = tuple(j, w, n) }}
    ENTRY e {{ s = {state} parameter(0)\n ROOT last = {state} while(s), condition=test, body=step }}"""
    sent = watch_sending(monkeypatch)
    assert explorer.compile(text)((2, 1.5, 5)) == (5, 12, 5)
    (main,) = (job for _, job in sent if "@main" in job.text or "@kernel" in job.text)
    optimised = compile_all([main._replace(output="text")])[0][0]
    assert b"phi float" in optimised and b"alloca" not in optimised
    assert explorer.compile(text.replace("f32", "c64"))((2, 1 - 2j, 5)) == (5, 8 - 16j, 5)
