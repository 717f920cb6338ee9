//! Checks the declaration of a variable or a parameter (manual, 5.1 to 5.4).

use ptx::ast::{self, Initializer, Linkage, StateSpace};

use crate::target::Target;
use crate::types::{Class, Type};
use crate::{Problem, Result, ensure};

const MAX_PARAMETER_ALIGN: u64 = 128;

/// Where a variable is declared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Module,
    Body,
    KernelParameter,
    /// A parameter of a device function.
    Input,
    /// A result of a device function.
    Output,
}

#[derive(Clone, Copy)]
pub(crate) struct Variable {
    pub place: Place,
    pub space: StateSpace,
    pub ty: Type,
    /// The number of elements in the variable's vector type, or 1 for a scalar.
    pub vector: u32,
    pub is_array: bool,
    /// The variable's size, or 0 for an array whose size is left open.
    pub bytes: u64,
    pub align: u64,
    pub is_unified: bool,
    /// ptxas ignores the attributes of `name<N>`.
    has_attributes: bool,
    /// Where it is declared, which tells it from others of its name.
    pub offset: u32,
}

impl Variable {
    pub(crate) fn of(declared: &ast::Variable<'_>, place: Place, target: &Target) -> Result<Self> {
        let (at, name) = (declared.span.start, declared.name);
        let ty = Type::parse(declared.ty).filter(|ty| !matches!(ty.class, Class::Packed | Class::Alternate));
        let Some(ty) = ty else {
            let problem = Problem::new(at, format!("`.{}` is no type of a variable", declared.ty));
            return Err(problem.of_kind(target.unlisted(false)));
        };
        if ty.bits == 128 && declared.dimensions.is_empty() {
            target.require("8.3/70", at, "`.b128`")?;
        }
        if ty.class == Class::Halves {
            target.require("4.2/53", at, "`.f16x2`")?;
        }
        let vector = declared.vector.unwrap_or(1);
        if declared.vector.is_some() {
            let fits = matches!(vector, 2 | 4) && vector * ty.bits <= 128;
            ensure!(fits, at, "a vector has 2 or 4 elements, and at most 128 bits");
            ensure!(
                !matches!(ty.class, Class::Predicate | Class::Opaque),
                at,
                "a `.{}` cannot be a vector",
                ty.name
            );
        }
        let listed = match &declared.initializer {
            Some(Initializer::List(list)) => list.len() as u64,
            _ => 0,
        };
        let extents = declared.dimensions.iter().map(|extent| extent.filter(|&extent| extent > 0));
        ensure!(
            extents.clone().skip(1).all(|extent| extent.is_some()),
            at,
            "an inner dimension of `{name}` is 0"
        );
        let element = u64::from(ty.bits.div_ceil(8) * vector);
        let variable = Self {
            place,
            space: declared.space,
            ty,
            vector,
            is_array: !declared.dimensions.is_empty(),
            bytes: extents.map(|extent| extent.unwrap_or(listed)).fold(element, u64::saturating_mul),
            align: declared.align.map_or(element, u64::from),
            is_unified: declared.has_attribute("unified"),
            has_attributes: !declared.attributes.is_empty() && declared.count.is_none(),
            offset: at,
        };
        let may_be_open = declared.linkage == Linkage::Extern || place == Place::Input;
        ensure!(variable.bytes > 0 || may_be_open, at, "the array `{name}` needs a size");
        variable.check_space(name, target)?;
        if matches!(place, Place::Module | Place::Body) {
            variable.check_storage()?;
        }
        variable.check_qualifiers(declared, target)?;
        Ok(variable)
    }

    fn check_space(&self, name: &str, target: &Target) -> Result {
        use StateSpace::{Const, Global, Local, Param, Reg, Shared, Tex};
        let Self { place, space, ty, offset: at, .. } = *self;
        let is_allowed = match place {
            Place::Module if space == Tex => return target.require("..1.5", at, "`.tex`"),
            Place::Module => matches!(space, Global | Const | Shared | Reg | Local),
            Place::Body => matches!(space, Global | Const | Shared | Reg | Local | Param),
            Place::KernelParameter => space == Param,
            Place::Input | Place::Output => matches!(space, Reg | Param),
        };
        ensure!(is_allowed, at, "`{name}` cannot be in that state space here");
        if ty.class == Class::Opaque {
            let is_allowed = (place, space) == (Place::Module, Global) || place == Place::KernelParameter;
            ensure!(
                is_allowed,
                at,
                "a `.{}` is a global variable of the module, or a kernel's parameter",
                ty.name
            );
            ensure!(
                ty.name != "samplerref" || target.has_samplers,
                at,
                "a `.samplerref` needs `texmode_independent`"
            );
        }
        Ok(())
    }

    /// The rules for a variable that is given room, which the parameters of a mere declaration are not.
    pub(crate) fn check_storage(&self) -> Result {
        let Self { place, space, ty, offset: at, .. } = *self;
        ensure!(
            space == StateSpace::Reg || ty.class != Class::Predicate,
            at,
            "a predicate must be a register"
        );
        ensure!(space != StateSpace::Reg || !self.is_array, at, "a register is a scalar or a short vector");
        ensure!(
            space == StateSpace::Global || !self.has_attributes,
            at,
            "only a global variable can have attributes"
        );
        let is_packed = !self.is_array && (self.vector > 1 || ty.class == Class::Halves);
        ensure!(space != StateSpace::Param || !is_packed, at, "a `.param` cannot be a vector or an `.f16x2`");
        if space == StateSpace::Reg && self.align > self.bytes {
            return Err(Problem::doubtful(at, "a register has no alignment"));
        } else if space == StateSpace::Shared && self.bytes > u32::MAX.into() {
            // ptxas keeps only the low 32 bits of the size.
            return Err(Problem::doubtful(at, "the size of a shared variable has 32 bits"));
        }
        let is_aligned = !matches!(place, Place::Input | Place::Output) || self.align <= MAX_PARAMETER_ALIGN;
        ensure!(is_aligned, at, "a parameter's alignment is at most {MAX_PARAMETER_ALIGN}");
        Ok(())
    }

    fn check_qualifiers(&self, declared: &ast::Variable<'_>, target: &Target) -> Result {
        let (at, is_global) = (self.offset, self.space == StateSpace::Global);
        match declared.linkage {
            Linkage::Weak => target.require("3.1", at, "`.weak`")?,
            Linkage::Common => {
                target.require("5.0/20", at, "`.common`")?;
                ensure!(is_global && self.ty.class != Class::Opaque, at, "only global data can be `.common`");
            }
            _ => {}
        }
        if let Some(pointer) = declared.pointer {
            use StateSpace::{Const, Global, Local, Shared};
            target.require("2.2", at, "`.ptr`")?;
            ensure!(self.place == Place::KernelParameter, at, "only a kernel's parameter can have `.ptr`");
            let is_memory = matches!(pointer.space, None | Some(Const | Global | Local | Shared));
            ensure!(is_memory, at, "`.ptr` cannot point to that state space");
        }
        for attribute in &declared.attributes {
            let requirement = match (attribute.name, attribute.integers().map(|all| all.len())) {
                ("managed", Some(0)) => "4.0/30",
                ("unified", Some(2)) => "8.0/90",
                (other, _) => {
                    let problem =
                        Problem::new(at, format!("`.{other}` is no attribute, or has other arguments"));
                    return Err(problem.of_kind(target.unlisted(true)));
                }
            };
            target.require(requirement, at, format_args!("`.{}`", attribute.name))?;
        }
        Ok(())
    }

    /// Whether two declarations of one name give it the same type.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        (self.space, self.ty, self.vector, self.is_array)
            == (other.space, other.ty, other.vector, other.is_array)
            && (self.bytes == other.bytes || self.bytes == 0 || other.bytes == 0)
    }
}
