//! How a register's value varies over the lanes of a warp. It is the lattice of the divergence analysis.
//!
//! An *affine* value is its first lane's plus a constant offset for each lane. Compiled code keeps only the first lane's, in
//! a scalar register. Uniform values and constants are special cases.

use ir::{Class, WARP};
use rustc_hash::FxHashMap;

/// A value for each lane. Words are extended with their signs.
pub type Lanes = [i64; WARP];

/// The offsets of an affine value's lanes from its first, as a number in [`Tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets(u32);

impl Offsets {
    pub const ZERO: Self = Self(0);
}

pub struct Tables {
    all: Vec<Lanes>,
    numbers: FxHashMap<Lanes, Offsets>,
}

impl Default for Tables {
    fn default() -> Self {
        Self { all: vec![[0; WARP]], numbers: [([0; WARP], Offsets::ZERO)].into_iter().collect() }
    }
}

impl std::ops::Index<Offsets> for Tables {
    type Output = Lanes;

    fn index(&self, offsets: Offsets) -> &Lanes {
        &self.all[offsets.0 as usize]
    }
}

/// The bits that a register of the class has.
pub fn mask_of(class: Class) -> u64 {
    if class == Class::Double { u64::MAX } else { u32::MAX.into() }
}

/// What is known of the first lane's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// These are the bits that may be set.
    pub ones: u64,
    pub max: u64,
    /// Whether it is exactly `max`.
    pub is_known: bool,
}

impl Bits {
    pub fn exactly(value: u64) -> Self {
        Self { ones: value, max: value, is_known: true }
    }

    /// Any value with only these bits, up to `max`.
    pub fn within(ones: u64, max: u64) -> Self {
        let ones = ones & u64::MAX.unbounded_shr(max.leading_zeros());
        Self { ones, max: max.min(ones), is_known: ones == 0 }
    }

    /// Any multiple of `2^zeros` up to `max`, or any multiple at all if the calculation of that has overflowed.
    pub fn multiples(zeros: u32, max: Option<u64>, class: Class) -> Self {
        Self::within(
            u64::MAX.unbounded_shl(zeros),
            max.filter(|&max| max <= mask_of(class)).unwrap_or(mask_of(class)),
        )
    }

    pub fn any(class: Class) -> Self {
        Self::multiples(0, None, class)
    }

    pub fn zeros(self) -> u32 {
        self.ones.trailing_zeros()
    }

    pub fn allows(self, value: u64) -> bool {
        if self.is_known { value == self.max } else { value & !self.ones == 0 && value <= self.max }
    }

    pub fn join(self, other: Self) -> Self {
        if self == other { self } else { Self::within(self.ones | other.ones, self.max.max(other.max)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A word or a double that is affine.
    Affine(Offsets, Bits),
    /// A double that is `base + scale * index`, with a uniform base and a word as the index. The index is affine if it has offsets.
    /// That it may wrap around between lanes keeps the whole from being affine.
    Indexed { offsets: Option<Offsets>, signed: bool, scale: u64 },
    /// A uniform value that is kept in a vector, as floats are.
    Splat,
    /// An f32 from arithmetic has `any_nan`: it stands for the canonical NaN where it holds another.
    Varying { any_nan: bool },
    /// It is kept as a bit for each lane.
    Predicate { is_uniform: bool, known: Option<u32> },
}

impl Shape {
    pub const VARYING: Self = Self::Varying { any_nan: false };

    pub fn constant(value: u64) -> Self {
        Self::Affine(Offsets::ZERO, Bits::exactly(value))
    }

    /// The shape that says nothing of a register.
    pub fn unknown(class: Class) -> Self {
        if class == Class::Predicate {
            Self::Predicate { is_uniform: false, known: None }
        } else {
            Self::VARYING
        }
    }

    pub fn uniform(class: Class) -> Self {
        match class {
            Class::Predicate => Self::Predicate { is_uniform: true, known: None },
            _ => Self::Affine(Offsets::ZERO, Bits::any(class)),
        }
    }

    pub fn is_uniform(self) -> bool {
        matches!(
            self,
            Self::Affine(Offsets::ZERO, _) | Self::Splat | Self::Predicate { is_uniform: true, .. }
        )
    }

    /// The first lane's value, or a predicate's mask, if all the lanes are constants.
    pub fn known(self) -> Option<u64> {
        match self {
            Self::Affine(_, bits) => bits.is_known.then_some(bits.max),
            Self::Predicate { known, .. } => known.map(u64::from),
            _ => None,
        }
    }

    pub fn as_constant(self) -> Option<u64> {
        self.known().filter(|_| self.is_uniform())
    }

    /// Whether making its NaNs canonical would change nothing that it stands for.
    pub fn allows_any_nan(self) -> bool {
        self == Self::Varying { any_nan: true }
            || self.as_constant().is_some_and(|bits| bits >> 32 == 0 && !f32::from_bits(bits as u32).is_nan())
    }

    /// The shape of a register in which some lanes have a value of this shape, and the others one of `other`.
    pub fn blend(self, other: Self) -> Self {
        match self {
            Self::Predicate { .. } => Self::unknown(Class::Predicate),
            _ => {
                let has_float = [self, other].contains(&Self::Varying { any_nan: true });
                Self::Varying { any_nan: has_float && self.allows_any_nan() && other.allows_any_nan() }
            }
        }
    }
}

impl Tables {
    pub fn intern(&mut self, class: Class, offset: impl Fn(usize) -> i64) -> Offsets {
        let lanes = std::array::from_fn(|lane| {
            if class == Class::Word { (offset(lane) as i32).into() } else { offset(lane) }
        });
        *self.numbers.entry(lanes).or_insert_with(|| {
            self.all.push(lanes);
            Offsets(self.all.len() as u32 - 1)
        })
    }

    /// Applies a function to the offsets of two values.
    pub fn zip(&mut self, class: Class, [a, b]: [Offsets; 2], function: impl Fn(i64, i64) -> i64) -> Offsets {
        if [a, b] == [Offsets::ZERO; 2] {
            return Offsets::ZERO;
        }
        let (a, b) = (self[a], self[b]);
        self.intern(class, |lane| function(a[lane], b[lane]))
    }

    /// The shape of constants.
    pub fn shape_of(&mut self, class: Class, values: [u64; WARP]) -> Shape {
        if class == Class::Predicate {
            let mask = values.iter().rev().fold(0, |mask, &value| mask << 1 | u32::from(value != 0));
            return Shape::Predicate { is_uniform: mask == 0 || mask == u32::MAX, known: Some(mask) };
        }
        let offsets = self.intern(class, |lane| values[lane].wrapping_sub(values[0]) as i64);
        Shape::Affine(offsets, Bits::exactly(values[0] & mask_of(class)))
    }

    /// The inverse of [`Self::shape_of`].
    pub fn values_of(&self, class: Class, shape: Shape) -> Option<[u64; WARP]> {
        let first = shape.known()?;
        Some(std::array::from_fn(|lane| match shape {
            Shape::Affine(offsets, _) => first.wrapping_add_signed(self[offsets][lane]) & mask_of(class),
            _ => first >> lane & 1,
        }))
    }

    /// The bits in which the offsets are not zero.
    pub fn ones(&self, offsets: Offsets) -> u64 {
        self[offsets].iter().fold(0, |ones, &offset| ones | offset as u64)
    }

    pub fn range(&self, offsets: Offsets) -> (i64, i64) {
        self[offsets]
            .iter()
            .fold((0, 0), |(least, greatest), &offset| (offset.min(least), offset.max(greatest)))
    }

    /// The offsets of an index that starts at zero and gives these, if there is one.
    pub fn as_index(&mut self, offsets: Offsets, signed: bool, scale: u64) -> Option<Offsets> {
        let (bytes, scale) = (self[offsets], i64::try_from(scale).ok()?);
        let fits = |&bytes: &i64| {
            bytes % scale == 0 && i32::try_from(bytes / scale).is_ok() && (signed || bytes >= 0)
        };
        bytes.iter().all(fits).then(|| self.intern(Class::Word, |lane| bytes[lane] / scale))
    }

    /// The least shape that both can be converted to.
    pub fn join(&mut self, a: Shape, b: Shape) -> Shape {
        use Shape::{Affine, Indexed, Predicate, Splat};
        match (a, b) {
            _ if a == b => a,
            (Affine(offsets, bits), Affine(same, others)) if offsets == same => {
                Affine(offsets, bits.join(others))
            }
            (Predicate { .. }, _) => Predicate { is_uniform: a.is_uniform() && b.is_uniform(), known: None },
            (Indexed { signed, scale, .. }, Indexed { signed: other_sign, scale: other_scale, .. })
                if (signed, scale) == (other_sign, other_scale) =>
            {
                Indexed { offsets: None, signed, scale }
            }
            (Affine(bytes, _), Indexed { offsets, signed, scale })
            | (Indexed { offsets, signed, scale }, Affine(bytes, _)) => {
                let index = self.as_index(bytes, signed, scale);
                index.map_or(Shape::VARYING, |index| Indexed {
                    offsets: offsets.filter(|&same| same == index),
                    signed,
                    scale,
                })
            }
            _ if a.is_uniform() && b.is_uniform() => Splat,
            _ => a.blend(b),
        }
    }
}
