//! The special registers (manual, chapter 10).

use crate::types::Type;

#[derive(Clone, Copy)]
pub(crate) struct Special {
    pub ty: Type,
    /// Whether it has the elements `.x` to `.w`.
    pub is_vector: bool,
    /// Whether it was narrower in old versions, so that `mov` may still read fewer bits of it.
    pub was_narrower: bool,
    pub requirement: &'static str,
}

pub(crate) fn lookup(name: &str) -> Option<Special> {
    let name = name.strip_prefix('%')?;
    let is_numbered = |prefix, suffix, range: std::ops::Range<u32>| {
        let digits = name.strip_prefix(prefix).and_then(|rest: &str| rest.strip_suffix(suffix));
        digits.and_then(|digits: &str| digits.parse().ok()).is_some_and(|number| range.contains(&number))
    };
    let is_thread_index = matches!(name, "tid" | "ntid" | "ctaid" | "nctaid");
    let is_cluster_index = matches!(name, "clusterid" | "nclusterid" | "cluster_ctaid" | "cluster_nctaid");
    let (ty, requirement) = match name {
        _ if is_thread_index => ("u32", ""),
        _ if is_cluster_index => ("u32", "7.8/90"),
        "laneid" | "warpid" | "smid" | "clock" => ("u32", ""),
        "nwarpid" | "nsmid" => ("u32", "2.0/20"),
        "lanemask_eq" | "lanemask_le" | "lanemask_lt" | "lanemask_ge" | "lanemask_gt" => ("u32", "2.0/20"),
        "gridid" => ("u64", ""),
        "is_explicit_cluster" => ("pred", "7.8/90"),
        "cluster_ctarank" | "cluster_nctarank" => ("u32", "7.8/90"),
        "clock_hi" => ("u32", "5.0/20"),
        "clock64" => ("u64", "2.0/20"),
        "globaltimer" => ("u64", "3.1/30"),
        "globaltimer_lo" | "globaltimer_hi" => ("u32", "3.1/30"),
        "reserved_smem_offset_begin" | "reserved_smem_offset_end" | "reserved_smem_offset_cap" => {
            ("b32", "7.6/80")
        }
        "total_smem_size" | "dynamic_smem_size" => ("u32", "4.1/20"),
        "aggr_smem_size" => ("u32", "8.1/90"),
        "current_graph_exec" => ("u64", "8.0/50"),
        _ if is_numbered("reserved_smem_offset_", "", 0..2) => ("b32", "7.6/80"),
        _ if is_numbered("pm", "", 0..4) => ("u32", ""),
        _ if is_numbered("pm", "", 4..8) => ("u32", "3.0/20"),
        _ if is_numbered("pm", "_64", 0..8) => ("u64", "4.0/50"),
        _ if is_numbered("envreg", "", 0..32) => ("b32", "2.1"),
        _ => return None,
    };
    Some(Special {
        ty: Type::parse(ty)?,
        is_vector: is_thread_index || is_cluster_index,
        was_narrower: is_thread_index || name == "gridid",
        requirement,
    })
}
