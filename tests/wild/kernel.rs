//! A kernel around one form. Its parameters say which addresses it makes, so a good launch can warm it up.

use crate::forms::{Form, Space};

pub const THREADS: u32 = 64;
/// The size of the valid memory in each state space.
pub const BYTES: usize = 2048;

/// How the kernel computes its addresses, since the engines treat each way apart.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The distance from one thread's address to the next.
    pub stride: u32,
    /// Whether only the lanes of a mask leave the good address.
    pub is_masked: bool,
}

/// The address is `good * is_relative + start + (index + thread) * stride`.
#[derive(Debug)]
pub struct AddressPattern {
    pub is_relative: bool,
    pub start: u64,
    pub index: i32,
    pub mask: u32,
}

pub fn ptx(form: &Form, Shape { stride, is_masked }: Shape) -> String {
    let (text, space) = (&form.text, form.home.space());
    let source = match form.home {
        Space::Global | Space::Nowhere => "%global",
        Space::Shared => "in_shared",
        Space::Local => "in_local",
        Space::Const => "in_const",
        Space::Param => "in_param",
    };
    let convert = if form.is_generic { format!("cvta{space}.u64 %good, %good;") } else { String::new() };
    let choose = if is_masked { "selp.b64 %a, %a, %good, %p;" } else { "" };
    let end = if text.ends_with('}') && text.starts_with('{') { "" } else { ";" };
    format!(
        ".version 8.6\n.target sm_90a\n.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.const .align 128 .b8 in_const[{BYTES}];
.entry wild(.param .align 128 .b8 in_param[{BYTES}], .param .u64 global, .param .u64 map, .param .u64 out,
            .param .u64 is_relative, .param .u64 start, .param .s32 index, .param .u32 mask) {{
    .shared .align 128 .b8 in_shared[{BYTES}];
    .shared .align 8 .b8 barrier[8];
    .local .align 128 .b8 in_local[{BYTES}];
    .reg .b64 %a, %good, %global, %map, %shared, %barrier, %d<2>, %x<3>;
    .reg .b32 %thread, %r<4>, %w<2>;
    .reg .pred %p;
    mov.u32 %thread, %tid.x;
    ld.param.u64 %global, [global]; ld.param.u64 %map, [map];
    mov.u64 %shared, in_shared; mov.u64 %barrier, barrier;
    mov.u32 %r0, 0; mov.u32 %r1, 0; mov.u32 %r2, 0; mov.u32 %r3, 0; mov.u64 %d0, 0; mov.u64 %d1, 0;
    mbarrier.init.shared.b64 [%barrier], 1;
    bar.sync 0;

    mov.u64 %good, {source}; {convert}
    ld.param.u64 %x0, [is_relative]; ld.param.u64 %x1, [start];
    mad.lo.u64 %x2, %good, %x0, %x1;
    ld.param.s32 %w0, [index]; add.s32 %w0, %w0, %thread; mul.wide.s32 %a, %w0, {stride}; add.s64 %a, %x2, %a;
    ld.param.u32 %w0, [mask]; mov.u32 %w1, %lanemask_eq; and.b32 %w0, %w0, %w1; setp.ne.u32 %p, %w0, 0;
    {choose}
    {text}{end}
    cp.async.wait_all; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;

    ld.param.u64 %a, [out]; mad.wide.u32 %a, %thread, 32, %a;
    st.global.v4.u32 [%a], {{%r0, %r1, %r2, %r3}}; st.global.v2.u64 [%a+16], {{%d0, %d1}};
}}\0"
    )
}

impl AddressPattern {
    pub const GOOD: Self = Self { is_relative: true, start: 0, index: 0, mask: u32::MAX };

    /// `buffers` are the addresses of the good memory, the tensor map and the results.
    pub fn arguments(&self, buffers: [u64; 3]) -> Vec<Vec<u8>> {
        let doubles = buffers.into_iter().chain([self.is_relative.into(), self.start]);
        let words = [self.index as u32, self.mask].map(|word| word.to_le_bytes().into());
        [vec![0; BYTES]]
            .into_iter()
            .chain(doubles.map(|double| double.to_le_bytes().into()))
            .chain(words)
            .collect()
    }
}
