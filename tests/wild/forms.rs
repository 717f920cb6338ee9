//! The instructions that reach memory, each with one operand that will go wild.

/// Where the good address of a form lies.
#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Const,
    Param,
    /// The form has no good operand.
    Nowhere,
}

pub struct Form {
    /// `%a` is the operand. `%global`, `%shared`, `%barrier` and `%map` are good; results go to `%r` and `%d`.
    pub text: String,
    pub home: Space,
    pub is_generic: bool,
    /// Whether lanes may have different operands.
    pub by_lane: bool,
}

const LOADS: &[&str] = &[
    "ld#.u8 %r0, [%a]",
    "ld#.s16 %r0, [%a]",
    "ld#.u32 %r0, [%a]",
    "ld#.u64 %d0, [%a]",
    "ld#.v4.u32 {%r0, %r1, %r2, %r3}, [%a]",
];
const STORES: &[&str] = &[
    "st#.u8 [%a], %r0",
    "st#.u16 [%a], %r0",
    "st#.u32 [%a], %r0",
    "st#.u64 [%a], %d0",
    "st#.v2.u64 [%a], {%d0, %d1}",
];
const SHARED_OR_GLOBAL: &[&str] = &[
    "ld.acquire.gpu#.u32 %r0, [%a]",
    "ld.volatile#.v2.u64 {%d0, %d1}, [%a]",
    "st.release.gpu#.u32 [%a], %r0",
    "atom#.add.u32 %r0, [%a], 1",
    "atom#.add.f64 %d0, [%a], 1.0",
    "atom#.add.noftz.f16x2 %r0, [%a], %r1",
    "atom#.exch.b64 %d0, [%a], %d1",
    "atom#.cas.b32 %r0, [%a], %r1, %r2",
    "{ .reg .b128 q; mov.b128 q, {%d0, %d1}; atom#.exch.b128 q, [%a], q; mov.b128 {%d0, %d1}, q; }",
    "red#.xor.b32 [%a], 1",
    "red#.add.f32 [%a], 1.0",
];
const MATRICES: &[&str] = &[
    "wmma.load.a.sync.aligned.row.m16n16k16#.s8 {%r0, %r1}, [%a]",
    "wmma.store.d.sync.aligned.row.m16n16k16#.f16 [%a], {%r0, %r1, %r2, %r3}",
];
const SHARED: &[&str] = &[
    "ldmatrix.sync.aligned.m8n8.x4#.b16 {%r0, %r1, %r2, %r3}, [%a]",
    "stmatrix.sync.aligned.m8n8.x4.trans#.b16 [%a], {%r0, %r1, %r2, %r3}",
    "mbarrier.init#.b64 [%a], 100000; mbarrier.arrive#.b64 %d0, [%a]",
];
const NAMED_SHARED: &[&str] = &[
    "ld.shared::cluster.u32 %r0, [%a]",
    "st.shared::cluster.u32 [%a], %r0",
    "cp.async.ca.shared.global [%a], [%global], 16",
    "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%a], %r0, [%barrier]",
    "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%a], %r0, [%barrier]",
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%a], [%global], 16, [%barrier]",
    "cp.async.bulk.global.shared::cta.bulk_group [%global], [%a], 16",
];
const NAMED_GLOBAL: &[&str] = &[
    "ld.global.nc.u32 %r0, [%a]",
    "ldu.global.u32 %r0, [%a]",
    "red.global.add.v4.f32 [%a], {%r0, %r1, %r2, %r3}",
    "cp.async.ca.shared.global [%shared], [%a], 4",
    "cp.async.cg.shared.global [%shared], [%a], 16, 9",
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%shared], [%a], 16, [%barrier]",
    "cp.async.bulk.global.shared::cta.bulk_group [%a], [%shared], 16",
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%a], [%shared], 16",
];
/// The kernel forges a tensor map, which the driver would have refused to encode.
const THROUGH_MAP: &[&str] = &[
    "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%shared], [%map, {%r0}], [%barrier]",
    "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {%r0}], [%shared]",
];
/// The operand is a map, a handle, a function, a descriptor or a string.
const OTHERS: &[&str] = &[
    "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%a, {%r0}], [%shared]",
    "tensormap.replace.tile.global_address.global.b1024.b64 [%a], %d0",
    "tex.1d.v4.u32.s32 {%r0, %r1, %r2, %r3}, [%a, {%r0}]",
    "suld.b.1d.b32.trap {%r0}, [%a, {%r0}]",
    "sust.b.1d.b32.trap [%a, {%r0}], {%r1}",
    "{ prototype: .callprototype _ (); call %a, (), prototype; }",
    "{ .param .b64 x; .param .b32 r; st.param.b64 [x], %a; call (r), vprintf, (x, x); }",
];

pub fn all() -> Vec<Form> {
    use Space::*;
    let mut forms = Vec::new();
    let mut add = |texts: &[&str], homes: &[Space], by_lane| {
        for (text, &home) in texts.iter().flat_map(|text| homes.iter().map(move |home| (text, home))) {
            forms.push(Form { text: text.replace('#', home.space()), home, is_generic: false, by_lane });
            if text.contains('#') {
                forms.push(Form { text: text.replace('#', ""), home, is_generic: true, by_lane });
            }
        }
    };
    add(LOADS, &[Global, Shared, Local, Const, Param], true);
    add(STORES, &[Global, Shared, Local], true);
    add(SHARED_OR_GLOBAL, &[Global, Shared], true);
    add(MATRICES, &[Global, Shared], false);
    add(SHARED, &[Shared], true);
    add(NAMED_SHARED, &[Shared], true);
    add(NAMED_GLOBAL, &[Global], true);
    for text in THROUGH_MAP {
        let text = format!("tensormap.replace.tile.global_address.global.b1024.b64 [%map], %a; {text}");
        add(&[&text], &[Global], false);
    }
    add(OTHERS, &[Nowhere], false);
    forms
}

impl Space {
    pub fn space(self) -> &'static str {
        match self {
            Self::Global | Self::Nowhere => ".global",
            Self::Shared => ".shared",
            Self::Local => ".local",
            Self::Const => ".const",
            Self::Param => ".param",
        }
    }
}
