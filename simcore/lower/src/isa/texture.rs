//! Lowers texture and surface instructions (manual, 9.7.10 and 9.7.11).

use ir::texture::{Boundary, Fetch, Geometry, Mode, Opaque, Property, SurfaceAccess};
use ir::{Class, Op, Pure, Reg, Type};
use ptx::ast::{Constant, Name, Operand};

use super::memory::take_vector;
use super::movement::{pack, unpack};
use crate::{Decoder, Result, Values};

pub fn lower(d: &mut Decoder) -> Result {
    match d.opcode() {
        "tex" | "tld4" => fetch(d),
        "txq" | "suq" => query(d),
        _ => surface(d),
    }
}

fn take_geometry(d: &mut Decoder) -> Option<Geometry> {
    let geometry = |dimensions, layered, cube| Geometry { dimensions, layered, cube };
    d.choice(&[
        ("1d", geometry(1, false, false)),
        ("2d", geometry(2, false, false)),
        ("3d", geometry(3, false, false)),
        ("a1d", geometry(1, true, false)),
        ("a2d", geometry(2, true, false)),
        ("cube", geometry(2, false, true)),
        ("acube", geometry(2, true, true)),
    ])
}

/// Returns the words of a scalar or a vector that has at least `needed`. The rest are padding.
fn words<'k>(d: &mut Decoder<'_, '_, 'k>, operand: &Operand<'k>, needed: usize) -> Result<Values> {
    let count = d.vector_length(operand).max(needed as u32);
    let mut values = d.read_vector(operand, count, 32)?;
    values.truncate(needed);
    Ok(values)
}

fn padded<const N: usize>(d: &mut Decoder, values: &[Reg]) -> [Reg; N] {
    let zero = d.constant(Class::Word, 0);
    std::array::from_fn(|index| values.get(index).copied().unwrap_or(zero))
}

/// Returns the handles and the coordinates of `[a, c]` or `[a, b, c]`.
fn target<'d, 'k>(
    d: &mut Decoder<'d, '_, 'k>,
    index: usize,
    most_handles: usize,
) -> Result<(Values, &'d Operand<'k>)> {
    let parts = if let Operand::Tuple(parts) = d.operand(index)? { &parts[..] } else { &[] };
    match parts.split_last() {
        Some((coordinates, handles)) if (1..=most_handles).contains(&handles.len()) => {
            Ok((handles.iter().map(|handle| d.read(handle, 64)).collect::<Result<_>>()?, coordinates))
        }
        _ => Err(d.unexpected("expected a handle and coordinates in brackets")),
    }
}

fn fetch<'k>(d: &mut Decoder<'_, '_, 'k>) -> Result {
    let is_gather = d.opcode() == "tld4";
    let (mode, channel) = match is_gather {
        true => (Mode::Gather, d.required(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?),
        false => (d.take(Mode::parse).unwrap_or(Mode::Base), 0),
    };
    let multisample = d.choice(&[("2dms", false), ("a2dms", true)]);
    let geometry =
        multisample.map(|layered| Geometry { layered, ..Geometry::plain(2) }).or_else(|| take_geometry(d));
    let (geometry, count, ty) = (geometry.ok_or_else(|| d.unsupported())?, take_vector(d), d.ty()?);
    let whole = d.required(&[("s32", true), ("f32", false)])?;
    if !matches!((count, ty), (4, Type::U32 | Type::S32 | Type::F32 | Type::F16) | (2, Type::F16x2))
        || whole && (geometry.cube || is_gather)
        || is_gather && geometry.dimensions != 2
    {
        return Err(d.unsupported());
    }

    let (handles, coordinates) = target(d, 1, 2)?;
    // Every texture has one sample, so a sample's number is ignored.
    let skipped = usize::from(geometry.layered) + usize::from(multisample.is_some());
    let axes = if geometry.cube { 3 } else { geometry.dimensions };
    let coordinates = words(d, coordinates, skipped + axes)?;
    let mut rest = (2..d.operand_count())
        .map(|index| d.operand(index))
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .peekable();
    let mut detail =
        |d: &mut Decoder<'_, '_, 'k>, wanted: Mode, count: usize| match rest.next_if(|_| mode == wanted) {
            Some(operand) => words(d, operand, count),
            None if mode == wanted => Err(d.unexpected("too few operands")),
            None => Ok(Values::new()),
        };
    let level = detail(d, Mode::Level, 1)?;
    let (along_x, along_y) = (detail(d, Mode::Gradients, axes)?, detail(d, Mode::Gradients, axes)?);
    let is_followed = rest.len() > 1;
    let offset = rest.next_if(|operand| !geometry.cube && (is_followed || is_offset(d, operand, whole)));
    let offset = offset.map(|offset| words(d, offset, axes)).transpose()?.unwrap_or_default();
    let reference = rest.next().map(|reference| d.read(reference, 32)).transpose()?;
    if rest.next().is_some() {
        return Err(d.unexpected("too many operands"));
    }

    let mut sources = Values::from_slice(&[handles[0], handles[handles.len() - 1]]);
    sources.extend(padded::<1>(d, &coordinates[..geometry.layered.into()]));
    sources.extend(padded::<3>(d, &coordinates[skipped..]));
    sources.extend(padded::<3>(d, &offset));
    sources.extend(padded::<1>(d, reference.as_slice()));
    sources.extend(padded::<1>(d, &level));
    sources.extend(padded::<3>(d, &along_x));
    sources.extend(padded::<3>(d, &along_y));
    let (has_sampler, has_offset, compares) = (handles.len() == 2, !offset.is_empty(), reference.is_some());
    let fetch = Fetch { geometry, mode, channel, whole, has_sampler, has_offset, compares };
    let mut values = d.effect(Op::Fetch { fetch }, &sources);

    if ty.is_half() {
        values
            .iter_mut()
            .for_each(|value| *value = d.apply(Pure::Convert { to: Type::F16, from: Type::F32 }, &[*value]));
    }
    if ty == Type::F16x2 {
        values = values.chunks(2).flat_map(|pair| pack(d, pair, 16)).collect();
    }
    let (data, resident) = d.pair(0)?;
    d.write_vector(data, count, ty.bits(), false, &values)?;
    // Only sparse arrays have texels that are not resident.
    let always = d.constant(Class::Predicate, 1);
    d.write(resident, 1, always)
}

/// Returns whether a lone optional operand is an offset, and not a depth to compare with. As for ptxas, a scalar is one
/// if its type is an integer's.
fn is_offset<'k>(d: &mut Decoder<'_, '_, 'k>, operand: &Operand<'k>, whole: bool) -> bool {
    match *operand {
        Operand::Vector(_) | Operand::Constant(Constant::Signed(_) | Constant::Unsigned(_)) => true,
        Operand::Name(name) => whole || d.vector_length(operand) > 1 || d.is_integer_register(name.name),
        _ => false,
    }
}

/// Returns the handle in `[a]`.
fn bracketed(d: &mut Decoder, index: usize) -> Result<Reg> {
    match *d.operand(index)? {
        Operand::Address(ptx::ast::Address { base: Some(name), offset: 0, .. }) => {
            d.read(&Operand::Name(Name { name, selector: None }), 64)
        }
        _ => Err(d.unexpected("expected a handle in brackets")),
    }
}

fn ask(d: &mut Decoder, ty: Opaque, property: Property, handle: Reg, level: Option<Reg>) -> Reg {
    let [level] = padded(d, level.as_slice());
    d.effect(Op::Query { ty, property }, &[handle, level])[0]
}

fn query(d: &mut Decoder) -> Result {
    let ty = if d.opcode() == "txq" { Opaque::Texture } else { Opaque::Surface };
    let property = d.keyword()?;
    let has_level = ty == Opaque::Texture
        && matches!(property, Property::Width | Property::Height | Property::Depth)
        && d.flag("level");
    d.required_flag("b32")?;
    d.arity(2 + usize::from(has_level))?;
    let (handle, level) = (bracketed(d, 1)?, has_level.then(|| d.source(2, 32)).transpose()?);
    let answer = ask(d, ty, property, handle, level);
    d.result(0, 32, answer)
}

pub fn istypep(d: &mut Decoder) -> Result {
    d.arity(2)?;
    let (ty, handle) = (d.keyword()?, d.source(1, 64)?);
    let answer = ask(d, ty, Property::IsOfType, handle, None);
    let answer = super::nonzero(d, answer);
    d.result(0, 1, answer)
}

fn take_surface_access(d: &mut Decoder, ty: Type, count: u32) -> Result<SurfaceAccess> {
    let (boundary, formatted): (Boundary, _) = (d.keyword()?, d.required(&[("b", false), ("p", true)])?);
    let is_bits = matches!(ty, Type::B8 | Type::B16 | Type::B32 | Type::B64);
    let reduction = match (d.opcode(), formatted) {
        ("suld" | "sust", false) if is_bits => None,
        ("sust", true) if ty == Type::B32 => None,
        ("sured", _) if count == 1 && (is_bits || ty.is_integer()) => Some(d.keyword()?),
        _ => return Err(d.unsupported()),
    };
    let (loads, signed, bytes) = (d.opcode() == "suld", ty.is_signed(), count * ty.bits() / 8);
    Ok(SurfaceAccess { loads, reduction, formatted, signed, boundary, bytes })
}

/// Returns the width of the registers that hold a surface's data, which may be more than that of its type.
fn register_bits<'k>(d: &mut Decoder<'_, '_, 'k>, data: &Operand<'k>, bits: u32) -> u32 {
    let elements = if let Operand::Vector(elements) = data { elements } else { std::slice::from_ref(data) };
    let Some(register) = elements.iter().find(|element| matches!(element, Operand::Name(_))) else {
        return bits;
    };
    [16, 32, 64]
        .into_iter()
        .find(|&width| width >= bits && d.is_wider(register, width).is_ok())
        .unwrap_or(bits)
}

fn surface(d: &mut Decoder) -> Result {
    d.arity(2)?;
    d.ignore(|name| matches!(name, "ca" | "cg" | "cs" | "cv" | "wb" | "wt"));
    let geometry = take_geometry(d).filter(|geometry| !geometry.cube).ok_or_else(|| d.unsupported())?;
    let (count, ty) = (take_vector(d), d.ty()?);
    let (access, bits) = (take_surface_access(d, ty, count)?, ty.bits());
    if count > 4 || count * bits > 128 {
        return Err(d.unsupported());
    }
    let is_load = access.loads;
    let (mut sources, coordinates) = target(d, is_load.into(), 1)?;
    let coordinates = words(d, coordinates, usize::from(geometry.layered) + geometry.dimensions)?;
    let (layer, position) = coordinates.split_at(geometry.layered.into());
    let [x, y, z] = padded(d, position);
    sources.extend([x, y, layer.first().copied().unwrap_or(z)]);

    let data = d.operand((!is_load).into())?;
    let width = register_bits(d, data, bits);
    let mut stored = Values::new();
    if !is_load {
        let mut values = d.read_vector(data, count, width)?;
        values.iter_mut().for_each(|value| *value = d.resized(*value, Class::of_bits(bits), false));
        stored = if bits < 32 {
            values.chunks((32 / bits) as usize).flat_map(|word| pack(d, word, bits)).collect()
        } else {
            unpack(d, &values, count * bits, 32)
        };
    }
    sources.extend(padded::<4>(d, &stored));
    let loaded = d.effect(Op::Surface { access }, &sources);
    if !is_load {
        return Ok(());
    }
    let values: Values = match bits {
        64 => loaded.chunks(2).flat_map(|pair| pack(d, pair, 32)).collect(),
        32 => loaded,
        _ => {
            let parts = unpack(d, &loaded, count * bits, bits);
            parts.into_iter().map(|part| d.apply(super::extend(bits, false), &[part])).collect()
        }
    };
    d.write_vector(data, count, width, false, &values)
}
