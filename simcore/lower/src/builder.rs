//! Walks one function's statements: declares its names, and collects its instructions into basic blocks.

use ir::{
    Block, BlockId, CONST_WINDOW, Class, Frame, FrameLayout, Function, Input, Inst, MAX_LOCAL_BYTES, Op,
    Origin, Reg, Scope, Space, Special, Terminator,
};
use ptx::SymbolKind;
use ptx::ast::{self, FunctionKind, Linkage, Span, StateSpace, Statement, StatementKind};

use crate::isa::{self, Pointer};
use crate::kernel::Lowering;
use crate::scope::{Binding, Members, Memory, Range, Register, Scopes};
use crate::{Decoder, LoadError, LoadErrorKind, Result, Shape, SymbolId, Variable};

/// `ret` branches to this block.
pub const EPILOGUE: BlockId = BlockId(1);

pub struct Builder<'f, 'k> {
    pub kernel: &'f mut Lowering<'k>,
    pub unit: u32,
    pub is_entry: bool,
    pub scopes: Scopes<'k>,
    pub blocks: Vec<Block>,
    pub current: BlockId,
    /// The statement that is being lowered, and its origin.
    pub span: Span,
    pub origin: Origin,
    pub frame: Frame,
    pub frame_base: Reg,
    /// The end of the frame's variables that are in scope.
    pub frame_top: u32,
    /// The frame's variables, which are noted only for an observer.
    pub layout: FrameLayout,
    /// Where the variables are in the array that holds them all, if they have been moved apart.
    pub depot: Option<Vec<std::ops::Range<u32>>>,
    pub carry: Reg,
    /// The last block that was given a probe for a trace.
    pub probed_block: Option<BlockId>,
    /// The last block at whose end lanes park.
    pub parked_block: Option<BlockId>,
}

pub fn build(kernel: &mut Lowering<'_>, symbol: SymbolId) -> Result<Function> {
    let mut function = kernel.parse_function(symbol)?;
    kernel.image.units[symbol.unit as usize].verify_function(&function, kernel.image.symbol(symbol))?;
    let depot = function
        .body
        .as_mut()
        .filter(|_| kernel.observed.is_some())
        .and_then(|body| crate::depot::spread(body));
    let mut builder = Builder { depot, ..Builder::new(kernel, symbol, function.kind == FunctionKind::Entry) };
    let Some(body) = &function.body else {
        let message = format!("`{}` is declared and never defined", function.name);
        return Err(builder.error(LoadErrorKind::Invalid, message));
    };
    if builder.is_entry {
        builder.entry(&function.signature, body)?;
    } else {
        builder.device_function(&function.signature, body)?;
    }
    Ok(builder.finish(symbol))
}

/// Builds a stub for a function that cannot be lowered, which fails if it is called.
pub fn stub(kernel: &mut Lowering<'_>, symbol: SymbolId, reason: usize) -> Function {
    let mut builder = Builder::new(kernel, symbol, false);
    builder.emit(Op::Unsupported { reason }, &[], &[]);
    builder.finish(symbol)
}

impl<'f, 'k> Builder<'f, 'k> {
    fn new(kernel: &'f mut Lowering<'k>, symbol: SymbolId, is_entry: bool) -> Self {
        let span = kernel.image.symbol(symbol).name;
        kernel.lines.start_function();
        let origin = kernel.lines.add(symbol.unit, span);
        let [base, carry] = [(); 2].map(|()| kernel.registers.create(Class::Word, Scope::Function));
        let mut scopes = Scopes::default();
        // One scope holds the module's names, and one the parameters.
        scopes.open();
        scopes.open();
        Self {
            kernel,
            unit: symbol.unit,
            is_entry,
            scopes,
            blocks: (0..2).map(|_| Block::new(Terminator::Exit, origin)).collect(),
            current: BlockId(0),
            span,
            origin,
            frame: Frame { bytes: 0, align: 1, local_bytes: 0, allocates: false },
            frame_base: base,
            frame_top: 0,
            layout: FrameLayout::default(),
            depot: None,
            carry,
            probed_block: None,
            parked_block: None,
        }
    }

    fn finish(mut self, symbol: SymbolId) -> Function {
        self.mark_frame();
        let address = self.kernel.image.code_address(symbol) as u32;
        Function { address, frame: self.frame, frame_base: self.frame_base, blocks: self.blocks }
    }

    pub fn text(&self) -> &'k str {
        &self.kernel.image.units[self.unit as usize].text
    }

    pub fn error(&self, kind: LoadErrorKind, message: impl Into<String>) -> LoadError {
        let message = match self.kernel.lines.current_source(self.kernel.image, self.unit) {
            Some(source) => format!("{source}: {}", message.into()),
            None => message.into(),
        };
        LoadError::at(kind, self.text(), self.span.start, message)
    }

    /// Returns the error for an instruction that the verifier has passed, and whose operands the simulator cannot take.
    pub fn unexpected(&self, message: String) -> LoadError {
        self.error(LoadErrorKind::Unsupported, format!("cuda-sim does not support these operands: {message}"))
    }

    pub fn block(&mut self) -> &mut Block {
        &mut self.blocks[self.current.index()]
    }

    pub fn new_block(&mut self) -> BlockId {
        self.blocks.push(Block::new(Terminator::Exit, self.origin));
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// Ends the current block, and goes on in `next`.
    pub fn end_block(&mut self, terminator: Terminator, next: BlockId) {
        let origin = self.origin;
        let block = self.block();
        (block.terminator, block.origin) = (terminator, origin);
        self.current = next;
    }

    pub fn emit(&mut self, op: Op, dst: &[Reg], src: &[Reg]) -> &mut Inst {
        let inst = Inst::new(op, dst, src, self.origin);
        let insts = &mut self.block().insts;
        insts.push(inst);
        insts.last_mut().expect("just pushed")
    }

    pub fn copy(&mut self, to: Reg, from: Reg) -> &mut Inst {
        self.emit(Op::copy(self.kernel.registers.class(to)), &[to], &[from])
    }

    fn entry(&mut self, signature: &ast::Signature<'k>, body: &[Statement<'k>]) -> Result {
        self.kernel.describe_entry(self.text(), signature)?;
        for (index, variable) in signature.params.iter().enumerate() {
            let (shape, offset) = (Shape::of(self.text(), variable)?, self.kernel.info.params[index].offset);
            let binding = match shape.opaque {
                Some(_) => self.handle_parameter(offset),
                None => self.fixed(Space::Param, offset.into(), &shape),
            };
            self.declare(variable.name, variable.span, binding)?;
        }
        self.statements(body)?;
        self.end_block(Terminator::Exit, EPILOGUE);
        Ok(())
    }

    /// Binds a `.texref`, `.samplerref` or `.surfref` parameter, whose name stands for the handle that was passed.
    fn handle_parameter(&mut self, offset: u32) -> Binding {
        let handle =
            self.kernel.registers.input(Class::Double, Input::Param { offset, bytes: 8, signed: false });
        let register = Register::create(&mut self.kernel.registers, 64, 1);
        self.copy(register.first, handle);
        Binding::Register(register)
    }

    /// Lowers a device function. Results and parameters are passed by their addresses in the caller's frame.
    fn device_function(&mut self, signature: &ast::Signature<'k>, body: &[Statement<'k>]) -> Result {
        let site = self.copy_of(self.kernel.linkage.site);
        let mut register_results = Vec::new();
        for (index, variable) in signature.returns.iter().chain(&signature.params).enumerate() {
            let (shape, argument) = (Shape::of(self.text(), variable)?, self.kernel.argument(index));
            let pointer = Pointer { space: Space::Local, base: self.copy_of(argument), offset: 0 };
            let binding = if variable.space == StateSpace::Reg {
                let register = Register::create(
                    &mut self.kernel.registers,
                    shape.ty.bits(),
                    variable.vector.unwrap_or(1),
                );
                if index < signature.returns.len() {
                    register_results.push((pointer, register));
                } else {
                    Decoder::synthetic(self, |d| d.load_register(pointer, register))?;
                }
                Binding::Register(register)
            } else {
                Binding::Memory(Memory {
                    pointer,
                    element_bytes: shape.element_bytes,
                    is_call_parameter: true,
                })
            };
            self.declare(variable.name, variable.span, binding)?;
        }
        self.statements(body)?;
        self.end_block(Terminator::Jump(EPILOGUE), EPILOGUE);
        for (pointer, register) in register_results {
            Decoder::synthetic(self, |d| d.store_register(pointer, register))?;
        }
        self.end_block(Terminator::Return(site), EPILOGUE);
        Ok(())
    }

    fn copy_of(&mut self, word: Reg) -> Reg {
        let copy = self.kernel.registers.create(Class::Word, Scope::Function);
        self.copy(copy, word);
        copy
    }

    /// Lowers a scope. Its variables get their memory as it opens, so that no inner scope overlaps one that is declared
    /// later.
    fn statements(&mut self, statements: &[Statement<'k>]) -> Result {
        let outer_top = self.frame_top;
        self.scopes.open();
        for statement in statements {
            let everywhere = Span { start: 0, ..statement.span };
            self.span = statement.span;
            match &statement.kind {
                StatementKind::Variables(variables) => {
                    variables.iter().try_for_each(|variable| self.variable(variable))?
                }
                StatementKind::Label(name) => {
                    let block = self.new_block();
                    self.declare(name, everywhere, Binding::Label(block))?;
                }
                StatementKind::BranchTargets { label, targets } => {
                    self.declare(label, everywhere, Binding::Table(self.scopes.tables.len()))?;
                    self.scopes.tables.push(targets.clone());
                }
                _ => {}
            }
        }
        for statement in statements {
            self.span = statement.span;
            match &statement.kind {
                StatementKind::Instruction(instruction) => self.instruction(instruction)?,
                StatementKind::Label(name) => {
                    let block = self.scopes.label(name).expect("declared above");
                    self.end_block(Terminator::Jump(block), block);
                }
                StatementKind::Block(inner) => self.statements(inner)?,
                StatementKind::Loc(loc) => self.kernel.lines.set_source(loc),
                _ => {}
            }
        }
        self.scopes.close();
        self.frame_top = outer_top;
        Ok(())
    }

    fn instruction(&mut self, instruction: &ast::Instruction<'k>) -> Result {
        self.origin = self.kernel.lines.add(self.unit, self.span);
        self.block().weight += 1;
        let mut decoder = Decoder::new(self, instruction)?;
        decoder.count_for_coverage();
        decoder.probe_instruction();
        let cost = isa::lower(&mut decoder)?;
        decoder.count_as(cost);
        decoder.finish()
    }

    fn declare(&mut self, name: &'k str, span: Span, binding: Binding) -> Result {
        if self.scopes.declare(name, span.start, binding) { Ok(()) } else { Err(self.declared_twice(name)) }
    }

    fn declared_twice(&self, name: &str) -> LoadError {
        self.error(LoadErrorKind::Invalid, format!("`{name}` is declared twice in one scope"))
    }

    fn variable(&mut self, variable: &ast::Variable<'k>) -> Result {
        let Some(binding) = self.place(variable)? else { return Ok(()) };
        self.declare(variable.name, variable.span, binding)
    }

    /// Places the variables of `name<N>` as the elements of one array.
    fn range_in_memory(
        &mut self,
        variable: &ast::Variable<'k>,
        length: u32,
        shape: &Shape,
    ) -> Result<Option<Binding>> {
        let stride = shape.bytes.next_multiple_of(shape.align.into());
        let (dimensions, align) = (vec![Some(stride * u64::from(length))], Some(shape.align));
        let array =
            ast::Variable { count: None, vector: None, ty: "b8", dimensions, align, ..variable.clone() };
        let Some(Binding::Memory(first)) = self.place(&array)? else { return Ok(None) };
        self.declare_range(variable, Range { length, members: Members::Memory { first, stride } })
    }

    fn declare_range(&mut self, variable: &ast::Variable<'k>, range: Range) -> Result<Option<Binding>> {
        let is_new = self.scopes.declare_range(variable.name, variable.span.start, range);
        if is_new { Ok(None) } else { Err(self.declared_twice(variable.name)) }
    }

    /// Gives a variable its registers or its memory. The names of `name<N>` are bound when they are first used.
    fn place(&mut self, variable: &ast::Variable<'k>) -> Result<Option<Binding>> {
        let shape = Shape::of(self.text(), variable)?;
        let (bits, count) = (shape.ty.bits(), variable.vector.unwrap_or(1));
        let binding = match (variable.space, variable.count) {
            (StateSpace::Reg, _) if !variable.dimensions.is_empty() => {
                return Err(self.error(LoadErrorKind::Invalid, "a register is a scalar or a short vector"));
            }
            (StateSpace::Reg, Some(length)) => {
                let members = Members::Registers { bits, count, is_integer: shape.ty.is_integer() };
                return self.declare_range(variable, Range { length, members });
            }
            (_, Some(length)) => return self.range_in_memory(variable, length, &shape),
            (StateSpace::Reg, None) => {
                let register = Register::create(&mut self.kernel.registers, bits, count);
                self.scopes.integers.extend(shape.ty.is_integer().then_some(register.first));
                Binding::Register(register)
            }
            (StateSpace::Local | StateSpace::Param, None) => {
                let is_call_parameter = variable.space == StateSpace::Param;
                // A callee may read its parameter with a wider access than the caller's declaration allows for.
                let align = shape.align.max(if is_call_parameter {
                    shape.bytes.next_power_of_two().min(16) as u32
                } else {
                    1
                });
                let has_redzones = !is_call_parameter && self.scopes.is_in_outermost_body();
                let pointer = if has_redzones {
                    self.reserve_with_redzones(variable.name, shape.bytes, align)?
                } else {
                    self.reserve(shape.bytes, align)?
                };
                if !is_call_parameter {
                    self.frame.local_bytes =
                        self.frame.local_bytes.max(self.frame_top - self.redzone_bytes());
                }
                Binding::Memory(Memory { pointer, element_bytes: shape.element_bytes, is_call_parameter })
            }
            (StateSpace::Shared, None) => self.shared(self.unit, variable)?,
            (StateSpace::Global | StateSpace::Const, None) => {
                let allocated = self.kernel.variables.of_function(self.unit, variable)?;
                self.allocated(variable.space, allocated)
            }
            _ => return Err(self.error(LoadErrorKind::Invalid, "a function cannot declare this state space")),
        };
        Ok(Some(binding))
    }

    /// Takes room in the frame until the scope closes.
    pub fn reserve(&mut self, bytes: u64, align: u32) -> Result<Pointer> {
        let start = u64::from(self.frame_top).next_multiple_of(align.into());
        if start + bytes > MAX_LOCAL_BYTES || u64::from(align) > MAX_LOCAL_BYTES {
            return Err(
                self.error(LoadErrorKind::Invalid, format!("over {MAX_LOCAL_BYTES} bytes of local memory"))
            );
        }
        self.frame_top = (start + bytes) as u32;
        (self.frame.bytes, self.frame.align) =
            (self.frame.bytes.max(self.frame_top), self.frame.align.max(align));
        Ok(Pointer { space: Space::Local, base: self.frame_base, offset: start as i64 })
    }

    fn memory(space: Space, base: Reg, element_bytes: u64) -> Binding {
        Binding::Memory(Memory {
            pointer: Pointer { space, base, offset: 0 },
            element_bytes,
            is_call_parameter: false,
        })
    }

    fn fixed(&mut self, space: Space, address: u64, shape: &Shape) -> Binding {
        Self::memory(space, self.kernel.registers.constant(Class::Word, address), shape.element_bytes)
    }

    fn allocated(&mut self, space: StateSpace, variable: Variable) -> Binding {
        let (space, class, address) = match space {
            StateSpace::Const => (Space::Const, Class::Word, variable.address - CONST_WINDOW),
            _ => (Space::Global, Class::Double, variable.address),
        };
        Self::memory(space, self.kernel.registers.constant(class, address), variable.element_bytes)
    }

    /// Refuses more static shared memory than the kernel's target has. Padding is left out, since ptxas may need less.
    fn count_shared(&mut self, unit: u32, variable: &ast::Variable<'_>, shape: &Shape) -> Result {
        let kernel = &mut *self.kernel;
        if !kernel.shared.contains_key(&(unit, variable.span.start)) {
            kernel.shared_declared += shape.bytes;
        }
        let features = kernel.image.units[kernel.functions[0].unit as usize].features;
        let (bytes, limit) = (kernel.shared_declared, features.static_shared_limit());
        // `tileiras` declares all of a kernel's shared memory, up to what the GPU has.
        if bytes <= limit || kernel.info.is_tiled {
            return Ok(());
        }
        let message = format!(
            "too much shared memory: the kernel declares {bytes} bytes, and over {limit} must be dynamic"
        );
        Err(self.error(LoadErrorKind::Invalid, message))
    }

    /// Binds a shared variable. All `.extern` arrays start where the static variables end.
    fn shared(&mut self, unit: u32, variable: &ast::Variable<'_>) -> Result<Binding> {
        let shape = Shape::of(&self.kernel.image.units[unit as usize].text, variable)?;
        if variable.linkage != Linkage::Extern {
            self.count_shared(unit, variable, &shape)?;
            let address = self.kernel.shared_address(unit, variable, &shape)?;
            let base = self.kernel.registers.input(Class::Word, Input::Shared(address));
            return Ok(Self::memory(Space::Shared, base, shape.element_bytes));
        }
        self.kernel.dynamic_shared_align =
            self.kernel.dynamic_shared_align.max(shape.align.clamp(16, 1 << 16));
        let start = self.kernel.registers.input(Class::Word, Input::Special(Special::DynamicSharedStart));
        Ok(Self::memory(Space::Shared, start, shape.element_bytes))
    }

    /// Returns what a name means here, in the function or else in the module.
    pub fn lookup(&mut self, name: &'k str) -> Result<Option<Binding>> {
        if let Some(binding) = self.scopes.lookup(name, self.span.start, &mut self.kernel.registers) {
            return Ok(Some(binding));
        }
        let image = self.kernel.image;
        let Some(id) = image.resolve(self.unit, name) else { return Ok(None) };
        let binding = match image.symbol(id).kind {
            SymbolKind::Variable(StateSpace::Shared) => self.shared(id.unit, &image.parse_variable(id)?)?,
            SymbolKind::Variable(space @ (StateSpace::Global | StateSpace::Const)) => {
                let variable = self.kernel.variables.of_module(id)?;
                if space == StateSpace::Const && self.kernel.constants.insert(id) {
                    self.kernel.info.const_bytes =
                        self.kernel.info.const_bytes.saturating_add(variable.size as u32);
                }
                self.allocated(space, variable)
            }
            SymbolKind::Entry | SymbolKind::Func => Binding::Code(image.code_address(id)),
            _ => {
                return Err(self.error(
                    LoadErrorKind::Unsupported,
                    format!("`{name}` is in a state space that a module cannot have here"),
                ));
            }
        };
        self.scopes.remember(name, binding);
        Ok(Some(binding))
    }
}
