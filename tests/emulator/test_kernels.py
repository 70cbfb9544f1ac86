"""The emulator runs correct kernels, and detects the faults injected into them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.emulator.build import KernelError

pytestmark = pytest.mark.usefixtures("emulated")

# Each block reverses its segment of x through shared memory, and adds the segment's sum to *sum.
MIRROR = """
template <typename T, int SIZE>
__global__ void mirror(const T* __restrict__ x, T* out, T* sum, long long n) {
  __shared__ T buffer[SIZE];
  extern __shared__ T warp_sums[];
  const int t = threadIdx.x;
  const long long i = (long long)blockIdx.x * SIZE + t;
  T value = i < n ? x[i] : 0;
  buffer[t] = value;
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  if (t % 32 == 0) warp_sums[t / 32] = value;
  __syncthreads();
  if (i < n) out[i] = buffer[SIZE - 1 - t];
  if (t < SIZE / 32) atomicAdd(sum, warp_sums[t]);
}
"""
FAULTS = {
    "missing barrier": ("__syncthreads();", "", "order of the threads"),
    "early return": ("buffer[t] = value;", "if (i >= n) return;", "same barrier"),
    "read past the end": ("i < n ? x", "i <= n ? x", "out of bounds"),
    "read before the start": ("x[i]", "x[i - 1]", "out of bounds"),
    "write past the end": ("if (i < n) out", "if (i <= n) out", "out of bounds"),
    "static shared overrun": ("SIZE - 1 - t", "SIZE - t", "undefined behaviour"),
    "dynamic shared overrun": ("t < SIZE / 32", "t <= SIZE / 32", "out of bounds"),
    "32-bit overflow": (
        "(long long)blockIdx.x * SIZE",
        "int(blockIdx.x) * int(n << 23)",
        "undefined",
    ),
    "shuffle in a branch": ("value += __shfl", "if (t % 2) value += __shfl", "never arrives"),
    "lane outside its mask": ("~0u", "0xffffu", "own warp mask"),
    "racing stores": ("atomicAdd(sum, warp_sums[t])", "*sum = warp_sums[t]", "order of the"),
    "unset shared memory": ("buffer[t] = value;", "if (i < n) buffer[t] = value;", "not equal"),
}


def load_kernel(source, name):
    import cupy

    return cupy.RawModule(code=source, name_expressions=[name]).get_function(name)


def check_mirror(source=MIRROR, dtype=np.int32, name="mirror<int, 64>"):
    import cupy

    x = (100 * np.random.default_rng(0).random(151)).astype(dtype)
    out, total = cupy.empty(151, dtype), cupy.zeros(1, dtype)
    arguments = cupy.asarray(x), out, total, np.int64(151)
    load_kernel(source, name)((3,), (64,), arguments, shared_mem=2 * x.itemsize)
    expected = np.pad(x, (0, 41)).reshape(3, 64)[:, ::-1].ravel()[:151]
    np.testing.assert_array_equal(out.get(), expected)
    np.testing.assert_allclose(total.get(), x.sum(), rtol=1e-6)


def test_correct_kernel_runs_from_two_threads():
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: check_mirror(), range(6)))


def test_float_atomics_may_round_in_any_order():
    check_mirror(dtype=np.float32, name="mirror<float, 64>")


@pytest.mark.parametrize("fault", FAULTS)
def test_injected_fault_is_detected(fault):
    right, wrong, message = FAULTS[fault]
    assert right in MIRROR
    with pytest.raises(AssertionError, match=message):
        check_mirror(MIRROR.replace(right, wrong))
    check_mirror()


@pytest.mark.parametrize(
    ("index", "wrong"),
    [
        (0, lambda xp: np.zeros(64, np.int32)),
        (0, lambda xp: xp.zeros(64, np.int64)),
        (1, lambda xp: xp.zeros(128, np.int32)[::2]),
        (3, lambda xp: 64),
        (3, lambda xp: np.int32(64)),
        (3, lambda xp: xp.ones(64, np.int64).sum()),
    ],
)
def test_argument_must_match_its_parameter(index, wrong):
    import cupy

    arguments = [*(cupy.zeros(64, np.int32) for _ in range(3)), np.int64(64)]
    arguments[index] = wrong(cupy)
    with pytest.raises(KernelError, match=f"argument {index}"):
        load_kernel(MIRROR, "mirror<int, 64>")((1,), (64,), arguments, shared_mem=8)


@pytest.mark.parametrize(
    ("grid", "block", "shared"), [((1, 65536), (64,), 8), ((1,), (64, 32), 8), ((1,), (64,), 50000)]
)
def test_invalid_launch_is_rejected(grid, block, shared):
    with pytest.raises(KernelError, match=r"no GPU launches|too many"):
        load_kernel(MIRROR, "mirror<int, 64>")(grid, block, (), shared_mem=shared)


def test_append_must_be_declared_unordered():
    import cupy

    source = "__global__ void append(int* list, int* n) { list[atomicAdd(n, 1)] = threadIdx.x; }"
    both = cupy.zeros(6, np.int32)
    with pytest.raises(KernelError, match="order of the threads"):
        load_kernel(source, "append")((1,), (5,), (both[:5], both[5:]))
    load_kernel(f"// Unordered: a list\n{source}", "append")((1,), (5,), (both[:5], both[5:]))
    assert sorted(both.tolist()) == [0, 1, 2, 3, 4, 5]


def test_wide_loads_need_alignment_and_overlapping_arguments_share_memory():
    import cupy

    source = """__global__ void wide(const float* x, float* y) {
      y[0] = 7; y[1] = reinterpret_cast<const float4*>(x)->y;
    }"""
    x = cupy.zeros(7, np.float32)
    load_kernel(source, "wide")((1,), (1,), (x, x[1:]))
    assert x.tolist() == [0, 7, 7, 0, 0, 0, 0]
    with pytest.raises(KernelError, match="alignment"):
        load_kernel(source, "wide")((1,), (1,), (x[1:], x))


def test_nvrtc_reports_usage_and_spills():
    from tests.emulator import nvrtc

    names = ["mirror<int, 64>", "mirror<int, 512>"]
    small, large = nvrtc.compile_instances(MIRROR, names, 75).values()
    assert (small.shared, large.shared, small.spilled) == (256, 2048, 0)
    assert small.compute_occupancy(75, 64, 8) == 1
    assert small.compute_occupancy(75, 64, 30000) == 2 * 64 / 1024
    spilling = """__global__ void __launch_bounds__(1024) spilling(volatile double* x) {
      double buffer[64];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) buffer[i] = x[i];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) x[i] = buffer[63 - i];
    }"""
    assert nvrtc.find_kernel_names(MIRROR + spilling) == {"mirror", "spilling"}
    assert nvrtc.compile_instances(spilling, ["spilling"], 120)["spilling"].spilled > 0
