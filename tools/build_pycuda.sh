#!/bin/sh
# Builds a PyCUDA wheel on a machine with no NVIDIA driver, by linking it against the tests' stand-in libcuda,
# and prints the wheel's path. The wheel is cached, and works with the real driver too.
#
#     uv pip install "$(tools/build_pycuda.sh)"
#
# Needs uv, a C++ compiler and the cuda extra. PYTHON names the interpreter to build for.
set -eu

version=2026.1
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
tag=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
cache=${HLO_EXPLORER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hlo-explorer}/pycuda-$version-$tag

if ! ls "$cache"/pycuda-*.whl >/dev/null 2>&1; then
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    headers=$("$python" "$root/tests/runtime/cuda/stand_in/library.py" "$work/driver")
    ln -s libcuda.so.1 "$work/driver/libcuda.so"
    # PyCUDA includes the profiler's header, which the wheel that has cuda.h lacks.
    cat >"$work/driver/cudaProfiler.h" <<HEADER
enum CUoutput_mode { CU_OUT_KEY_VALUE_PAIR, CU_OUT_CSV };
extern "C" CUresult cuProfilerInitialize(const char *, const char *, CUoutput_mode), cuProfilerStart(), cuProfilerStop();
HEADER
    {
        uv venv --quiet --python "$python" "$work/venv"
        uv pip install --quiet --python "$work/venv" pip setuptools wheel numpy
        CUDA_ROOT=$(dirname "$headers") "$work/venv/bin/pip" download --quiet --no-deps --no-binary pycuda \
            --no-build-isolation --dest "$work" "pycuda==$version"
        tar -xzf "$work/pycuda-$version.tar.gz" -C "$work"
        cat >"$work/pycuda-$version/siteconf.py" <<CONFIGURATION
CUDA_ROOT = "$(dirname "$headers")"
CUDA_INC_DIR = ["$headers", "$work/driver"]
CUDA_ENABLE_CURAND = False
CUDA_ENABLE_GL = False
CUDADRV_LIB_DIR = ["$work/driver"]
CUDADRV_LIBNAME = ["cuda"]
CXXFLAGS = ["-O0", "-g0", "-w"]
CONFIGURATION
        nice "$work/venv/bin/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$cache" "$work/pycuda-$version"
    } >&2
fi
ls "$cache"/pycuda-*.whl
