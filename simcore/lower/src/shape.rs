//! Computes the size and alignment of a declared variable, and the bytes of its initialiser (manual, 5.4).

use ir::Type;
use ptx::ast::{Initializer, StateSpace, SymbolAddress, Variable};
use texture::{Declaration, Opaque};

use crate::{LoadError, LoadErrorKind};

/// No variable is larger than any GPU's memory.
const MAX_BYTES: u64 = 1 << 40;
const MAX_VECTOR: u32 = 8;
/// An initialiser cannot nest deeper than this.
const MAX_DIMENSIONS: usize = ptx::MAX_NESTING;

pub struct Shape {
    pub ty: Type,
    /// The array's dimensions, then the vector's length if it is one.
    dimensions: Vec<u64>,
    /// The size of one element of the array.
    pub element_bytes: u64,
    pub bytes: u64,
    pub align: u32,
    /// Only a `.texref`, `.samplerref` or `.surfref` has this, and it is otherwise a `.u64`.
    pub opaque: Option<Declaration>,
}

impl Shape {
    /// Computes a variable's shape. An array without a size or an initialiser has no bytes.
    pub fn of(text: &str, variable: &Variable<'_>) -> Result<Self, LoadError> {
        let error = |kind, message: String| LoadError::at(kind, text, variable.span.start, message);
        let opaque = Opaque::parse(variable.ty).map(|ty| declaration(ty, variable)).transpose();
        let opaque = opaque.map_err(|message| error(LoadErrorKind::Invalid, message))?;
        let ty = Type::parse(variable.ty).or(opaque.map(|_| Type::U64)).ok_or_else(|| {
            error(LoadErrorKind::Invalid, format!("`.{}` is no type of a variable", variable.ty))
        })?;
        if variable.vector.is_some_and(|length| !(1..=MAX_VECTOR).contains(&length)) {
            return Err(error(
                LoadErrorKind::Invalid,
                format!("a vector has from 1 to {MAX_VECTOR} elements"),
            ));
        } else if variable.dimensions.len() > MAX_DIMENSIONS {
            return Err(error(
                LoadErrorKind::Invalid,
                format!("an array has over {MAX_DIMENSIONS} dimensions"),
            ));
        }
        let listed =
            if let Some(Initializer::List(list)) = &variable.initializer { list.len() as u64 } else { 0 };
        let array = variable.dimensions.iter().map(|dimension| dimension.unwrap_or(listed));
        let dimensions: Vec<u64> = array.chain(variable.vector.map(u64::from)).collect();
        let scalar_bytes = u64::from(ty.bits().div_ceil(8));
        let mut extents = dimensions.iter().map(|&dimension| dimension.max(1));
        if extents.try_fold(scalar_bytes, u64::checked_mul).is_none_or(|bytes| bytes > MAX_BYTES) {
            return Err(error(
                LoadErrorKind::Invalid,
                format!("`{}` has over {MAX_BYTES} bytes", variable.name),
            ));
        }
        let element_bytes = scalar_bytes * u64::from(variable.vector.unwrap_or(1));
        let stated = variable.align.filter(|&align| opaque.is_none() || align > 8);
        let align = stated.unwrap_or(element_bytes.next_power_of_two().min(1 << 30) as u32);
        Ok(Self {
            ty,
            bytes: scalar_bytes * dimensions.iter().product::<u64>(),
            dimensions,
            element_bytes,
            align,
            opaque,
        })
    }

    /// Gives `write` the offset and bytes of each value in the variable's initialiser.
    pub fn initialise(
        &self,
        text: &str,
        variable: &Variable<'_>,
        address_of: &mut dyn FnMut(&SymbolAddress<'_>) -> Result<u64, LoadError>,
        write: &mut dyn FnMut(u64, &[u8]),
    ) -> Result<(), LoadError> {
        let invalid = |problem: &str| {
            let message = format!("the initialiser of `{}` {problem}", variable.name);
            LoadError::at(LoadErrorKind::Invalid, text, variable.span.start, message)
        };
        if let Some(declaration) = self.opaque {
            write(0, &declaration.to_bytes());
            return Ok(());
        }
        let scalar_bytes = u64::from(self.ty.bits().div_ceil(8));
        // Each entry has an initialiser, and the offset, size and dimensions of what it initialises.
        let mut pending: Vec<_> =
            variable.initializer.iter().map(|all| (all, 0, self.bytes, &self.dimensions[..])).collect();
        while let Some((initializer, start, bytes, dimensions)) = pending.pop() {
            let bits = match initializer {
                Initializer::Constant(constant) => constant_bits(*constant, self.ty.bits()),
                Initializer::Address(address) => {
                    let value = address_of(address)?.wrapping_add_signed(address.offset);
                    address.byte.map_or(value, |byte| value >> (8 * byte) & 0xff)
                }
                Initializer::Fields(_) => return Err(invalid("has fields, which only opaque types have")),
                Initializer::List(list) => {
                    let inner = dimensions.get(1..).unwrap_or_default();
                    let (row_bytes, mut end) = (scalar_bytes * inner.iter().product::<u64>(), 0);
                    let first = pending.len();
                    for element in list {
                        let size =
                            if matches!(element, Initializer::List(_)) { row_bytes } else { scalar_bytes };
                        pending.push((element, start + end, size, inner));
                        end += size;
                        if end > bytes {
                            return Err(invalid("has too many values"));
                        }
                    }
                    pending[first..].reverse();
                    continue;
                }
            };
            if bytes < scalar_bytes {
                return Err(invalid("has too many values"));
            }
            write(start, &u128::from(bits).to_le_bytes()[..scalar_bytes as usize]);
        }
        Ok(())
    }
}

fn declaration(ty: Opaque, variable: &Variable<'_>) -> Result<Declaration, String> {
    let fields = match &variable.initializer {
        _ if !matches!(variable.space, StateSpace::Global | StateSpace::Param) => {
            return Err(format!("a `.{}` is in the global state space, or is a parameter", variable.ty));
        }
        _ if variable.vector.is_some()
            || variable.dimensions.iter().any(|size| size.is_none_or(|size| size == 0)) =>
        {
            return Err(format!("`{}` cannot be a vector or an empty array", variable.name));
        }
        None => &[][..],
        Some(Initializer::Fields(fields)) => fields,
        Some(_) => return Err(format!("the initialiser of `{}` does not name its fields", variable.name)),
    };
    crate::opaque::declare(ty, fields)
        .map_err(|field| format!("`{}` cannot have this `{field}`", variable.name))
}

/// Returns the bits of a constant as an operand or initialiser of `bits` bits (manual, 4.5.2).
pub fn constant_bits(constant: ptx::ast::Constant, bits: u32) -> u64 {
    use ptx::ast::Constant;
    use rustc_apfloat::ieee::{Double, Half, Single};
    use rustc_apfloat::{Float, FloatConvert};
    // This runs on the program's thread, whose floating-point mode may be anything.
    fn convert<A: FloatConvert<B>, B: Float>(bits: u64) -> u64 {
        A::from_bits(bits.into()).convert(&mut false).value.to_bits() as u64
    }
    match (constant, bits) {
        (Constant::Signed(value), _) => value as u64,
        (Constant::Unsigned(value), _) => value,
        (Constant::F32(value), 64) => convert::<Single, Double>(value.into()),
        (Constant::F32(value), 16) => convert::<Single, Half>(value.into()),
        (Constant::F32(value), _) => value.into(),
        (Constant::F64(value), 32) => convert::<Double, Single>(value.to_bits()),
        (Constant::F64(value), 16) => convert::<Double, Half>(value.to_bits()),
        (Constant::F64(value), _) => value.to_bits(),
    }
}
