"""Plain CUDA kernels as nvcc compiles them, with libdevice."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import special

import explorer
from explorer.runtime.cuda import toolkit
from explorer.simulator import SimulationError

FUNCTIONS = {"exp": np.exp, "log1p": np.log1p, "sin": np.sin, "tanh": np.tanh, "erf": special.erf, "cbrt": np.cbrt}

SOURCE = r"""
#include <assert.h>
#define KERNEL extern "C" __global__ void

template <int padding, bool waits> __device__ void transpose(const float *in, float *out, int n) {
    __shared__ float tile[32][32 + padding];
    for (int row = threadIdx.y; row < 32; row += blockDim.y)
        tile[row][threadIdx.x] = in[(blockIdx.y * 32 + row) * n + blockIdx.x * 32 + threadIdx.x];
    if (waits) __syncthreads();
    for (int row = threadIdx.y; row < 32; row += blockDim.y)
        out[(blockIdx.x * 32 + row) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][row];
}
KERNEL tiled(const float *in, float *out, int n) { transpose<0, true>(in, out, n); }
KERNEL padded(const float *in, float *out, int n) { transpose<1, true>(in, out, n); }
KERNEL hasty(const float *in, float *out, int n) { transpose<1, false>(in, out, n); }
KERNEL naive(const float *in, float *out, int n) {
    for (int row = blockIdx.y * 32 + threadIdx.y; row < blockIdx.y * 32 + 32; row += blockDim.y)
        out[(blockIdx.x * 32 + threadIdx.x) * n + row] = in[row * n + blockIdx.x * 32 + threadIdx.x];
}

__device__ unsigned finished;
KERNEL sum(const int *__restrict__ x, int n, int *partial, int *total) {
    extern __shared__ int of_warp[];
    int mine = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) mine += x[i];
    for (int step = warpSize / 2; step; step /= 2) mine += __shfl_down_sync(~0u, mine, step);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = mine;
    __syncthreads();
    if (threadIdx.x) return;
    for (int warp = 1; warp < blockDim.x / 32; warp++) mine += of_warp[warp];
    partial[blockIdx.x] = mine;
    __threadfence();
    if (atomicInc(&finished, gridDim.x) == gridDim.x - 1)
        for (int block = 0; block < gridDim.x; block++) *total += partial[block];
}

KERNEL largest(const double *x, unsigned long long *result) {
    unsigned long long seen = *result, expected;
    do {
        expected = seen;
        double larger = fmax(__longlong_as_double(seen), x[blockIdx.x * blockDim.x + threadIdx.x]);
        seen = atomicCAS(result, expected, __double_as_longlong(larger));
    } while (seen != expected);
}

__device__ __noinline__ void sort(short *values, int n) {
    for (int i = 1; i < n; i++)
        for (int j = i; j && values[j] < values[j - 1]; j--) {
            short kept = values[j]; values[j] = values[j - 1]; values[j - 1] = kept;
        }
}
KERNEL medians(const short *x, short *out, int n) {
    short row[16];
    assert(n <= 16);
    for (int i = 0; i < n; i++) row[i] = x[threadIdx.x * n + i];
    sort(row, n);
    out[threadIdx.x] = row[n / 2];
}

#define MATHS(name) \
    KERNEL name##_float32(float *x) { x[threadIdx.x] = name##f(x[threadIdx.x]); } \
    KERNEL name##_float64(double *x) { x[threadIdx.x] = name(x[threadIdx.x]); }
""" + "".join(f"MATHS({name})\n" for name in FUNCTIONS)


@pytest.fixture(scope="module", params=[["-arch=sm_75", "-G"], ["-arch=sm_120", "-lineinfo"]], ids=" ".join)
def ptx(request, tmp_path_factory):
    nvcc = toolkit.find_program("nvcc")
    if not (nvcc and shutil.which("g++")):
        pytest.skip("nvcc, from the cuda extra, and g++ are needed")
    folder = tmp_path_factory.mktemp("nvcc")
    (folder / "kernels.cu").write_text(SOURCE)
    subprocess.run([nvcc, *request.param, "-ptx", "kernels.cu"], cwd=folder, check=True)
    return (folder / "kernels.ptx").read_text()


def test_transposes(ptx):
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)

    def total(kernel):
        run = explorer.simulate(ptx, x, np.zeros_like(x), np.int32(64), grid=(2, 2), block=(32, 8), kernel=kernel)
        assert (run.arrays[1] == x.T).all()
        return run.total.sectors, run.total.bank_conflicts

    rows = 128
    assert total("naive") == (rows * (4 + 32), 0)
    assert total("tiled") == (rows * (4 + 4), rows * 31)
    assert total("padded") == (rows * (4 + 4), 0)
    with pytest.raises(SimulationError, match="race"):
        total("hasty")


def test_a_sum_that_the_last_block_finishes(ptx):
    x, zeros = np.arange(10_000, dtype=np.int32), np.zeros(8, np.int32)
    run = explorer.simulate(ptx, x, len(x), zeros, zeros[:1], grid=7, block=96, shared=12, kernel="sum")
    assert run.arrays[2] == x.sum()


def test_a_loop_around_compare_and_swap(ptx):
    x = np.random.default_rng(0).random(1024)
    assert explorer.simulate(ptx, x, np.zeros(1), grid=4, block=256, kernel="largest").arrays[1] == x.max()


def test_a_call_on_local_memory(ptx):
    x = np.random.default_rng(0).integers(-999, 999, (40, 11), np.int16)
    run = explorer.simulate(ptx, x, np.zeros(40, np.int16), 11, block=40, kernel="medians")
    assert (run.arrays[1] == np.median(x, axis=1)).all()
    with pytest.raises(SimulationError, match="failed assertion"):
        explorer.simulate(ptx, x, x, 17, kernel="medians")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_libdevice(ptx, name, dtype):
    """NVIDIA's bounds for these are at most 2 ulp, and the reference may be off by 1."""
    chance = np.random.default_rng(0)
    x = np.append(chance.normal(size=252) * 10 ** chance.uniform(-8, 14, 252), [0, np.inf, -np.inf, np.nan]).astype(
        dtype
    )
    (result,) = explorer.simulate(ptx, x, block=256, kernel=f"{name}_{dtype}").arrays
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(float)).astype(dtype)
    assert (np.isnan(result) == np.isnan(expected)).all()
    np.testing.assert_array_max_ulp(result[~np.isnan(result)], expected[~np.isnan(result)], maxulp=3)
