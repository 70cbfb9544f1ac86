"""Intrinsics follow their definitions. On a real GPU, this checks the emulator against it."""

import numpy as np

from gpurec.backend import select_engine

LANE = np.arange(32)
INTRINSICS = {
    "__shfl_sync(~0u, t, 3, 8)": LANE // 8 * 8 + 3,
    "__shfl_up_sync(~0u, t, 2, 16)": np.where(LANE % 16 < 2, LANE, LANE - 2),
    "__shfl_down_sync(~0u, 1.0 * t, 5)": np.where(LANE < 27, LANE + 5, LANE),
    "__shfl_xor_sync(~0u, t, 9)": LANE ^ 9,
    "__ballot_sync(~0u, t % 4 == 1)": 0x22222222,
    "__all_sync(~0u, t < 31) + 2 * __any_sync(~0u, t == 31)": 2,
    "__match_any_sync(~0u, t / 16)": np.where(LANE < 16, 0xFFFF, 0xFFFF0000),
    "__syncthreads_count(t < 5) + 10 * __syncthreads_or(t == 9) + __syncthreads_and(t)": 15,
    "__popcll(~0ull << t) + __popc(t)": 64 - LANE + np.bitwise_count(LANE),
    "__ffsll(256ll << t) + __clz(1u << t) + __clzll(0) + __ffs(0)": 9 + 31 + 64,
    "__brev(1u << t)": 1 << (31 - LANE),
    "__funnelshift_l(0x80000000u, 1, 33) + 16 * __funnelshift_r(0, 1, 31)": 3 + 32,
    "__byte_perm(0x33221100, 0x77665544, 0x0527)": 0x00552277,
    "__float2int_rn(t + 0.5f)": LANE + LANE % 2,
    "__double2int_rd(-1e30 * (t + 1))": -(2**31),
    "__float_as_int(__double2float_ru(0.1)) - __float_as_int(__double2float_rd(0.1))": 1,
    "__dadd_rn(__dmul_rn(1 + 0x1p-30 + t / 32, 1 - 0x1p-30), -1.0) == 0": 1,
}
LINES = "\n".join(f"out[{32 * row} + t] = {code};" for row, code in enumerate(INTRINSICS))
SOURCE = f"__global__ void tabulate(long long* out) {{ const int t = threadIdx.x;\n{LINES} }}"


def test_intrinsics_match_definitions(gpu):
    xp = select_engine(gpu).xp
    out = xp.empty((len(INTRINSICS), 32), np.int64)
    module = xp.RawModule(code=SOURCE, options=("-std=c++17",), name_expressions=["tabulate"])
    module.get_function("tabulate")((1,), (32,), (out,))
    for row, (code, expected) in zip(out.get(), INTRINSICS.items(), strict=True):
        np.testing.assert_array_equal(row, expected, err_msg=code)


def test_intrinsics_are_valid_cuda(emulated):
    from tests.emulator import nvrtc

    assert nvrtc.compile_instances(SOURCE, ["tabulate"], 75)["tabulate"].registers > 0
