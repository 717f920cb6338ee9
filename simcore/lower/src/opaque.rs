//! Reads the initialisers of `.texref`, `.samplerref` and `.surfref` variables (manual, 5.3).

use ptx::ast::Argument;
use texture::{AddressMode, Declaration, Filter, Opaque, Sampler};

/// Builds a declaration from an initialiser's fields. It fails with the name of one that does not exist or cannot have
/// its value.
pub fn declare<'a>(ty: Opaque, fields: &[(&'a str, Argument<'_>)]) -> Result<Declaration, &'a str> {
    let mut declaration = Declaration { ty, sampler: Sampler::default(), force_unnormalized_coords: false };
    fields.iter().try_for_each(|(name, value)| set(&mut declaration, name, value).ok_or(*name))?;
    Ok(declaration)
}

fn set(declaration: &mut Declaration, field: &str, value: &Argument<'_>) -> Option<()> {
    let number = |names: &[&str]| match *value {
        Argument::Integer(number) => u8::try_from(number).ok(),
        Argument::Name(name) => names.iter().position(|&known| known == name).map(|index| index as u8),
        Argument::String(_) => None,
    };
    let mode = || {
        AddressMode::from_repr(number(&["wrap", "mirror", "clamp_ogl", "clamp_to_edge", "clamp_to_border"])?)
    };
    match field {
        "addr_mode_0" => declaration.sampler.address_modes[0] = mode()?,
        "addr_mode_1" => declaration.sampler.address_modes[1] = mode()?,
        "addr_mode_2" => declaration.sampler.address_modes[2] = mode()?,
        "filter_mode" => declaration.sampler.filter = Filter::from_repr(number(&["nearest", "linear"])?)?,
        "normalized_coords" => declaration.sampler.normalized_coords = number(&[])? != 0,
        "force_unnormalized_coords" => declaration.force_unnormalized_coords = number(&[])? != 0,
        // These fields are ignored, since their values come from the array that the variable is bound to.
        "width" | "height" | "depth" | "channel_data_type" | "channel_order" | "array_size"
        | "num_mipmap_levels" | "num_samples" | "memory_layout" => {}
        _ => return None,
    }
    Some(())
}
