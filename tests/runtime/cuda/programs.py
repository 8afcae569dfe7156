"""Two kernels for the tests of devices and tools."""

PTX = """.version 8.0
.target sm_80
.address_size 64
.file 1 "model.py"

// .entry not_a_kernel
.visible .entry divide(.param .u32 n, .param .u64 x, .param .f32 divisor)
{
    .reg .pred %p;
    .reg .b32 %r<6>;
    .reg .b64 %d;
    .loc 1 10 0
    mov.u32 %r0, %tid.x;
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %ntid.x;
    mad.lo.u32 %r0, %r1, %r2, %r0;
    ld.param.u32 %r3, [n];
    setp.ge.u32 %p, %r0, %r3;
    @%p ret;
    ld.param.u64 %d, [x];
    mad.wide.u32 %d, %r0, 4, %d;
    .loc 1 20 0
    ld.global.f32 %r4, [%d];
    ld.param.f32 %r5, [divisor];
    .loc 1 30 0
    div.rn.f32 %r4, %r4, %r5;
    st.global.f32 [%d], %r4;
    ret;
}

.visible .entry reverse(.param .u64 x)
{
    .shared .align 4 .f32 tile[64];
    .reg .b32 %r<4>;
    .reg .b64 %d;
    .loc 1 40 0
    mov.u32 %r0, %tid.x;
    ld.param.u64 %d, [x];
    mad.wide.u32 %d, %r0, 4, %d;
    ld.global.b32 %r1, [%d];
    mov.u32 %r2, tile;
    mad.lo.u32 %r3, %r0, 4, %r2;
    st.shared.f32 [%r3], %r1;
    bar.sync 0;
    mad.lo.s32 %r3, %r0, -4, %r2;
    ld.shared.f32 %r1, [%r3+252];
    st.global.f32 [%d], %r1;
    ret;
}
"""
