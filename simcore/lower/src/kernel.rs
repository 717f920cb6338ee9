//! Lowers a kernel and the functions that it calls, and holds what they share.

use ir::{Class, Function, Reg, Registers, Scope, Storage, VariableLayout};
use launch::{ClusterInfo, Dim3, KernelInfo, Param};
use ptx::ast::{self, ItemKind};
use rustc_hash::{FxHashMap, FxHashSet};
use texture::Declaration;

use crate::{
    CoveragePoints, Image, Lines, LoadError, LoadErrorKind, Probes, Result, Shape, SymbolId, builder, isa,
};

/// The most that CUDA allows for a kernel's parameters.
const MAX_PARAM_BYTES: u64 = 32_764;
/// Far more static shared memory than any GPU has. The device refuses what is over its own limit.
const MAX_SHARED_BYTES: u64 = 1 << 23;

/// A `.global` or `.const` variable that has its memory.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// The generic address of the variable.
    pub address: u64,
    pub size: u64,
    pub managed: bool,
    /// Only a `.texref`, `.samplerref` or `.surfref` has this, and its address is its handle.
    pub opaque: Option<Declaration>,
    pub element_bytes: u64,
}

/// Gives variables their memory, whose addresses become constants in the IR.
pub trait VariableAllocator {
    fn of_module(&self, symbol: SymbolId) -> Result<Variable>;

    /// Allocates a variable that a function of `unit` declares.
    fn of_function(&self, unit: u32, declaration: &ast::Variable<'_>) -> Result<Variable>;
}

/// What to add to a kernel, beside what its PTX says.
#[derive(Clone, Copy, Default)]
pub struct Instrumentation<'a> {
    /// Whether to add markers, and redzones around variables, for an observer.
    pub observer: bool,
    /// Whether to add probes for a trace.
    pub trace: bool,
    pub coverage: Option<&'a CoveragePoints>,
}

/// A kernel's IR, and the tables that the numbers in its instructions refer to.
pub struct Lowered {
    pub kernel: ir::Kernel,
    /// What depends on the passes is left at its default: the registers, the local memory, and whether it is empty.
    pub info: KernelInfo,
    /// The value of `.maxnreg`.
    pub max_registers: Option<u32>,
    pub lines: Lines,
    /// Why each function that is [`ir::Op::Unsupported`] could not be lowered.
    pub unsupported: Vec<String>,
    /// The layout is empty unless the kernel is lowered for an observer.
    pub variables: VariableLayout,
    /// There are no probes unless the kernel is lowered for a trace.
    pub probes: Probes,
}

/// The registers through which functions call each other.
pub struct Linkage {
    /// The end of the local memory in use.
    pub stack_pointer: Reg,
    /// What has been charged against the stack limit.
    pub stack_charge: Reg,
    /// The number of the call site.
    pub site: Reg,
    /// The local address of each result and argument.
    pub arguments: Vec<Reg>,
}

/// What the functions of one kernel share while they are lowered.
pub struct Lowering<'k> {
    pub image: &'k Image,
    pub variables: &'k dyn VariableAllocator,
    pub registers: Registers,
    pub linkage: Linkage,
    pub lines: Lines,
    pub info: KernelInfo,
    /// The functions that have been asked for, the kernel first.
    pub functions: Vec<SymbolId>,
    pub numbers: FxHashMap<SymbolId, usize>,
    /// The functions whose addresses are taken, by how many results and parameters they have.
    pub address_taken: Option<Vec<(SymbolId, [usize; 2])>>,
    /// The address of each shared variable, by its unit and the offset of its declaration.
    pub shared: FxHashMap<(u32, u32), u32>,
    /// The end of the variables, and of the reserved region if it has been asked for.
    pub shared_end: u32,
    /// The sum of the variables' sizes.
    pub shared_declared: u64,
    pub reserved_shared: Option<u32>,
    pub dynamic_shared_align: u32,
    /// The `.const` variables that are used.
    pub constants: FxHashSet<SymbolId>,
    /// The distinct spellings of the kernel's collectives, whose positions are their numbers in the IR.
    pub collective_spellings: Vec<Vec<&'k str>>,
    pub call_sites: u32,
    pub indirect_targets: usize,
    pub clustered: bool,
    pub max_registers: Option<u32>,
    pub observed: Option<VariableLayout>,
    /// The bytes of shared memory that are redzones.
    pub shared_redzone_bytes: u32,
    pub coverage: Option<&'k CoveragePoints>,
    pub probes: Option<Probes>,
}

pub fn lower(
    image: &Image,
    variables: &dyn VariableAllocator,
    entry: SymbolId,
    instrumentation: Instrumentation<'_>,
) -> Result<Lowered> {
    let mut kernel = Lowering::new(image, variables, entry, instrumentation);
    let (mut functions, mut failures) = (Vec::new(), Vec::new());
    while let Some(&symbol) = kernel.functions.get(functions.len()) {
        let function = builder::build(&mut kernel, symbol).unwrap_or_else(|error| {
            failures.push((functions.len(), error));
            builder::stub(&mut kernel, symbol, failures.len() - 1)
        });
        functions.push(function);
    }
    // A function that only an indirect call could reach fails when it is called.
    let needed = directly_reached(&functions);
    if let Some((_, error)) = failures.iter().find(|&&(number, _)| needed[number]) {
        return Err(error.clone());
    }
    let storage = Storage {
        shared_bytes: kernel.shared_end.next_multiple_of(kernel.dynamic_shared_align),
        reserved_start: kernel.reserved_shared.unwrap_or(0),
        reserved_bytes: kernel.reserved_shared.map_or(0, |_| isa::RESERVED_SHARED_BYTES),
        clustered: kernel.clustered,
        ..Storage::default()
    };
    let Lowering { info, max_registers, lines, registers, linkage, observed, probes, .. } = kernel;
    let stack = [linkage.stack_pointer, linkage.stack_charge];
    Ok(Lowered {
        kernel: ir::Kernel {
            name: info.name.clone(),
            storage,
            registers,
            stack,
            prologue: Vec::new(),
            functions,
        },
        info,
        max_registers,
        lines,
        unsupported: failures.iter().map(|(_, error)| error.to_string()).collect(),
        variables: observed.unwrap_or_default(),
        probes: probes.unwrap_or_default(),
    })
}

/// Returns whether the kernel reaches each function without an indirect call.
fn directly_reached(functions: &[Function]) -> Vec<bool> {
    let (mut reached, mut pending) = (vec![false; functions.len()], vec![0]);
    while let Some(number) = pending.pop() {
        if !std::mem::replace(&mut reached[number], true) {
            pending.extend(
                functions[number]
                    .calls()
                    .filter(|call| call.selector.is_none())
                    .flat_map(|call| &call.callees),
            );
        }
    }
    reached
}

impl<'k> Lowering<'k> {
    fn new(
        image: &'k Image,
        variables: &'k dyn VariableAllocator,
        entry: SymbolId,
        instrumentation: Instrumentation<'k>,
    ) -> Self {
        let mut registers = Registers::default();
        let [stack_pointer, stack_charge, site] =
            [(); 3].map(|()| registers.create(Class::Word, Scope::Linkage));
        let (name, target) = (image.name(entry).to_owned(), image.units[entry.unit as usize].target().0);
        Self {
            image,
            variables,
            registers,
            linkage: Linkage { stack_pointer, stack_charge, site, arguments: Vec::new() },
            lines: Lines::default(),
            info: KernelInfo { name, target, ..KernelInfo::default() },
            functions: vec![entry],
            numbers: FxHashMap::default(),
            address_taken: None,
            shared: FxHashMap::default(),
            shared_end: 0,
            shared_declared: 0,
            reserved_shared: None,
            dynamic_shared_align: 1,
            constants: FxHashSet::default(),
            collective_spellings: Vec::new(),
            call_sites: 0,
            indirect_targets: 0,
            clustered: false,
            max_registers: None,
            observed: instrumentation.observer.then(VariableLayout::default),
            shared_redzone_bytes: 0,
            coverage: instrumentation.coverage,
            probes: instrumentation.trace.then(Probes::default),
        }
    }

    pub fn parse_function(&self, symbol: SymbolId) -> Result<Box<ast::Function<'k>>> {
        match self.image.parse(symbol)? {
            ItemKind::Function(function) => Ok(function),
            _ => Err(self.image.error(LoadErrorKind::Invalid, symbol, "expected a function")),
        }
    }

    /// Returns the number of a device function, which will be lowered if it has not been.
    pub fn require(&mut self, symbol: SymbolId) -> usize {
        *self.numbers.entry(symbol).or_insert_with(|| {
            self.functions.push(symbol);
            self.functions.len() - 1
        })
    }

    /// Returns the functions that an indirect call with that many results and arguments may reach.
    pub fn require_indirect_targets(&mut self, counts: [usize; 2]) -> Vec<usize> {
        let all = self.address_taken.take().unwrap_or_else(|| {
            let counts = |&symbol: &SymbolId| {
                let signature = self.parse_function(symbol).ok()?.signature;
                Some((symbol, [signature.returns.len(), signature.params.len()]))
            };
            self.image.address_taken().iter().filter_map(counts).collect()
        });
        let fitting = all
            .iter()
            .filter(|(_, other)| *other == counts)
            .map(|&(symbol, _)| self.require(symbol))
            .collect();
        self.address_taken = Some(all);
        fitting
    }

    pub fn argument(&mut self, index: usize) -> Reg {
        while self.linkage.arguments.len() <= index {
            self.linkage.arguments.push(self.registers.create(Class::Word, Scope::Linkage));
        }
        self.linkage.arguments[index]
    }

    /// Returns the address of a shared variable of fixed size.
    pub fn shared_address(&mut self, unit: u32, variable: &ast::Variable<'_>, shape: &Shape) -> Result<u32> {
        if let Some(&address) = self.shared.get(&(unit, variable.span.start)) {
            return Ok(address);
        }
        let address = u64::from(self.shared_end).next_multiple_of(shape.align.into());
        if address + shape.bytes > MAX_SHARED_BYTES {
            let text = &self.image.units[unit as usize].text;
            return Err(LoadError::at(
                LoadErrorKind::Invalid,
                text,
                variable.span.start,
                "too much shared memory",
            ));
        }
        self.info.static_shared_bytes += (address + shape.bytes) as u32 - self.shared_end;
        self.shared_end = (address + shape.bytes) as u32;
        self.shared.insert((unit, variable.span.start), address as u32);
        self.add_shared_redzone(Some(variable.name), address as u32);
        Ok(address as u32)
    }

    /// Returns the address of the shared memory that a GPU keeps for NVIDIA's own device code, beside the kernel's.
    pub fn reserved_shared(&mut self) -> u32 {
        if let Some(start) = self.reserved_shared {
            return start;
        }
        let start = self.shared_end.next_multiple_of(16);
        self.shared_end = start + isa::RESERVED_SHARED_BYTES;
        self.add_shared_redzone(None, start);
        *self.reserved_shared.insert(start)
    }

    /// Reads the kernel's parameters and tuning directives (manual, 11.4).
    pub fn describe_entry(&mut self, text: &str, signature: &ast::Signature<'_>) -> Result {
        for variable in &signature.params {
            let shape = Shape::of(text, variable)?;
            let offset = u64::from(self.info.param_bytes).next_multiple_of(shape.align.into());
            if offset + shape.bytes > MAX_PARAM_BYTES {
                let message = format!("the parameters have over {MAX_PARAM_BYTES} bytes");
                return Err(LoadError::at(LoadErrorKind::Invalid, text, variable.span.start, message));
            }
            self.info.params.push(Param {
                offset: offset as u32,
                size: shape.bytes as u32,
                align: shape.align,
            });
            self.info.param_bytes = (offset + shape.bytes) as u32;
        }
        let dimensions = |name: &str| {
            let values = signature.directive(name)?.integers()?;
            let along =
                |axis: usize| values.get(axis).map_or(1, |&value| value.try_into().unwrap_or(u32::MAX));
            Some(Dim3::new(along(0), along(1), along(2)))
        };
        self.info.max_threads =
            dimensions("maxntid").map(|block| block.volume().try_into().unwrap_or(u32::MAX));
        self.info.required_block = dimensions("reqntid");
        // `tileiras` writes this number in `.language`.
        const TILE_IR: u32 = 7;
        self.info.is_tiled = dimensions("language").is_some_and(|language| language.x == TILE_IR);
        self.max_registers = dimensions("maxnreg").map(|limit| limit.x);
        self.info.cluster = ClusterInfo {
            required: dimensions("reqnctapercluster"),
            explicit: signature.directive("explicitcluster").is_some(),
            most_blocks: dimensions("maxclusterrank").map(|limit| limit.x),
            counts_grid: signature.directive("blocksareclusters").is_some(),
        };
        Ok(())
    }
}
