//! Statements: straight runs, branches, loops, exits, calls, and the operations at which threads meet.

use std::mem;

use super::body::{Body, Convergence, Index, Register};
use super::memory::{Mode, Place, Region, Site};
use super::spelled::Target;
use super::values::Class;

/// A function's parameters, before a generic pointer to 4 bytes that it may write, and the depth to which it may recurse.
pub const SIGNATURE: [Class; 4] = [Class::B32, Class::B64, Class::F32, Class::F64];

impl Body {
    pub fn statements(&mut self, most: u32) {
        for _ in 0..most {
            if self.statements_left > 0 {
                self.statements_left -= 1;
                self.statement();
            }
        }
    }

    fn statement(&mut self) {
        if self.fault_at == Some(self.statements_left) {
            self.fault();
        }
        if !self.chance(self.style.control) {
            return if self.chance(self.style.memory) { self.accesses() } else { self.arithmetic() };
        }
        let may_nest = self.depth < 5;
        match self.rng.u8(..23) {
            0..5 if may_nest => self.branch(),
            5..9 if may_nest && self.counters.len() < 2 => self.repeat(),
            9..12 if may_nest && self.convergence.is_block => self.phase(),
            12 | 13 | 20 => self.collective(),
            21 | 22 if self.style.has_whole_warps && self.convergence.is_block => self.matrix(),
            14 | 15 => self.escape(),
            16 | 17 if self.callees > 0 => self.call(),
            _ => self.atomic(),
        }
    }

    fn nested(&mut self, convergence: Convergence) {
        let (outer, length) =
            (mem::replace(&mut self.convergence, convergence), self.rng.u32(1..=self.style.run));
        self.scope(|body| body.statements(length));
        self.convergence = outer;
    }

    /// The lanes for which the condition, which may start with `!`, holds.
    fn those_with(&mut self, condition: &str) -> Convergence {
        let members = self.convergence.members.filter(|_| self.chance(50));
        let members = members.map(|all| define!(self, B32, "vote.sync.ballot.b32", "{condition}, {all}"));
        Convergence { is_block: false, members }
    }

    fn branch(&mut self) {
        let is_uniform = self.convergence.is_block && self.chance(25);
        let condition = if is_uniform { self.step_condition() } else { self.condition() };
        let (enter, skip) = self.pick(&[("", "!"), ("!", "")]);
        let [first, second] = [enter, skip].map(|sense| match is_uniform {
            true => self.convergence,
            false => self.those_with(&format!("{sense}{condition}")),
        });
        let [other, end] = [(); 2].map(|()| self.label());
        emit!(self, "@{skip}{condition} bra {other}");
        self.nested(first);
        if self.chance(40) {
            emit!(self, "bra {end}");
            self.line(&format!("{other}:"));
            self.nested(second);
            self.line(&format!("{end}:"));
        } else {
            self.line(&format!("{other}:"));
        }
    }

    pub fn repeat(&mut self) {
        let most = if self.counters.is_empty() { self.pick(&[2, 3, 3, 4, 6]) } else { self.rng.u32(2..4) };
        let is_uniform = self.chance(55);
        let trips = match (is_uniform, self.chance(70)) {
            (true, true) => most.to_string(),
            (true, false) => self.below(self.block, most + 1).to_string(),
            (false, _) => self.index(most + 1).to_string(),
        };
        let length = self.rng.u32(1..=self.style.run);
        self.write_loop(&trips, most, is_uniform, length);
    }

    /// Puts the remaining statements in a loop that makes the launch about a million warp instructions long.
    pub fn long_loop(&mut self) {
        let warps = self.style.threads().div_ceil(32) * self.style.blocks();
        let most = (150_000 / (warps * self.statements_left)).clamp(4, 20_000);
        let (is_uniform, mut trips) = (self.chance(60), most.to_string());
        if !is_uniform {
            let fewer = self.index(most / 2);
            trips = define!(self, B32, "sub.s32", "{most}, {fewer}").to_string();
        }
        self.write_loop(&trips, most, is_uniform, self.statements_left);
    }

    /// Adds a site whose pointer may be advanced `most` times, and returns the pointer and its stride.
    fn walk(&mut self, most: u32) -> Option<(Register, u32)> {
        let threads = self.style.threads();
        let region = self.region(|region| match region.mode {
            Mode::ReadOnly => region.bytes >= 512 && most <= 6,
            Mode::Cells { bytes, .. } => region.bytes / (threads * bytes) > most,
            _ => false,
        })?;
        let (place, stride) = match region.mode {
            Mode::Cells { owner, bytes } => {
                (Place { region, index: owner, span: bytes, offsets: vec![0] }, threads)
            }
            _ => {
                let stride = self.pick(&[1, 2, (region.bytes / 256).min(32)]);
                (self.place(region, most * stride), stride)
            }
        };
        let site = self.site(&place);
        let pointer = self.register(site.pointer.class);
        self.copy(pointer, site.pointer);
        self.sites.push(Site { pointer, ..site });
        Some((pointer, stride * place.span))
    }

    fn write_loop(&mut self, trips: &str, most: u32, is_uniform: bool, length: u32) {
        let walk = if self.chance(60) { self.walk(most) } else { None };
        let counter = define!(self, B32, "mov.u32", "0");
        let [top, next, end] = [(); 3].map(|()| self.label());
        // A lane that left a uniform loop's turn early would miss its barriers.
        let escapes = if is_uniform { Vec::new() } else { vec![next.clone(), end.clone()] };
        let escapes = mem::replace(&mut self.escapes, escapes);
        let (tests_first, done) = (self.chance(40), self.register(Class::Pred));
        self.line(&format!("{top}:"));
        if tests_first {
            emit!(self, "setp.ge.u32 {done}, {counter}, {trips}");
            emit!(self, "@{done} bra {end}");
        }
        self.counters.push(Index { register: counter, most: most - 1 });
        let outer = self.convergence;
        self.convergence = if is_uniform { outer } else { Convergence::default() };
        self.scope(|body| {
            if walk.is_some() {
                body.accesses();
            }
            if body.convergence.is_block && body.chance(20) {
                body.phase();
            } else if !is_uniform && body.chance(20) {
                body.escape();
            }
            body.statements(length);
        });
        self.convergence = outer;
        self.counters.pop();
        if !is_uniform {
            self.line(&format!("{next}:"));
        }
        if let Some((pointer, stride)) = walk {
            emit!(self, "add.s{} {pointer}, {pointer}, {stride}", pointer.class.bits());
        }
        emit!(self, "add.s32 {counter}, {counter}, 1");
        if tests_first {
            emit!(self, "bra {top}");
        } else {
            emit!(self, "setp.ge.u32 {done}, {counter}, {trips}");
            emit!(self, "@!{done} bra {top}");
        }
        self.line(&format!("{end}:"));
        self.escapes = escapes;
    }

    /// Statements between two barriers, with the block's memory dealt out anew.
    fn phase(&mut self) {
        let (regions, sites) = (self.regions.clone(), mem::take(&mut self.sites));
        self.instruction("bar.sync 0");
        self.change_modes();
        self.accesses();
        self.atomic();
        self.nested(self.convergence);
        if self.chance(25) {
            let (condition, operation) = (self.condition(), self.pick(&["and", "or"]));
            let result = match self.chance(60) {
                true => define!(self, B32, "bar.red.popc.u32", "0, {condition}"),
                false => define!(self, Pred, "bar.red.{operation}.pred", "0, {condition}"),
            };
            self.wrote(&[result]);
        } else {
            self.instruction("bar.sync 0");
        }
        (self.regions, self.sites) = (regions, sites);
    }

    /// Writes a jump by which some lanes leave a loop, its iteration or the function.
    fn escape(&mut self) {
        let [first, second] = [(); 2].map(|()| self.condition());
        let leaves = define!(self, Pred, "and.pred", "{first}, {second}");
        if let Some(label) = self.rng.choice(&self.escapes).cloned() {
            return emit!(self, "@{leaves} bra {label}");
        }
        if self.style.has_whole_warps && self.output.is_some() {
            return;
        }
        // Masks must leave out the lanes that are gone, and only the outermost can be brought up to date.
        if self.style.has_collectives {
            let Some(members) = self.convergence.members.filter(|_| self.depth == 1) else { return };
            emit!(self, "vote.sync.ballot.b32 {members}, !{leaves}, {members}");
        }
        let way = if self.output.is_some() {
            self.pick(&["bra $end", "bra $end", "exit", "ret"])
        } else {
            "bra $end"
        };
        emit!(self, "@{leaves} {way}");
    }

    fn collective(&mut self) {
        let Some(members) = self.convergence.members else { return };
        let (class, predicate) = (self.pick(&[Class::B32, Class::F32]), self.source(Class::Pred));
        let result = match self.rng.u8(..10) {
            2 | 3 => return self.reduction(members),
            4 | 5 => return self.matching(members),
            6 if self.chance(40) => return emit!(self, "bar.warp.sync {members}"),
            0 => define!(self, B32, "vote.sync.ballot.b32", "{predicate}, {members}"),
            1 => {
                let mode = self.pick(&["all", "any", "uni"]);
                define!(self, Pred, "vote.sync.{mode}.pred", "{predicate}, {members}")
            }
            _ => self.shuffle(class, members),
        };
        self.wrote(&[result]);
    }

    fn reduction(&mut self, members: Register) {
        let operation = self.pick(&[
            "add.u32", "add.s32", "min.u32", "min.s32", "max.u32", "max.s32", "and.b32", "or.b32", "xor.b32",
        ]);
        let spelling = match self.style.target == Target::Sm100 && self.chance(50) {
            true => {
                let (extremum, abs, nan) =
                    (self.pick(&["min", "max"]), self.pick(&["", ".abs"]), self.pick(&["", ".NaN"]));
                format!("redux.sync.{extremum}{abs}{nan}.f32 $f32, $f32, {members}")
            }
            false => format!("redux.sync.{operation} $b32, $b32, {members}"),
        };
        self.write_spelling(&spelling, "");
    }

    fn matching(&mut self, members: Register) {
        let count = self.pick(&[1, 2, 5, 64]);
        let mut key = self.index(count);
        if self.chance(30) {
            let upper = self.index(2);
            key = define!(self, B64, "mov.b64", "{{{key}, {upper}}}");
        }
        let (mode, results) = self.pick(&[("any", "$b32"), ("any", "$b32"), ("all", "$b32|$pred")]);
        self.write_spelling(
            &format!("match.{mode}.sync.b{} {results}, {key}, {members}", key.class.bits()),
            "",
        );
    }

    /// Writes a matrix instruction, for which all 32 lanes must be here.
    fn matrix(&mut self) {
        let spelling = match self.rng.u8(..4) {
            0 => {
                let (base, stride) =
                    (define!(self, B64, "ld.param.u64", "[integers]"), self.pick(&[16, 32, 48]));
                format!("wmma.load.a.sync.aligned.row.m16n16k16.global.bf16 $b32*4, [{base}], {stride}")
            }
            1 => "movmatrix.sync.aligned.m8n8.trans.b16 $b32, $b32".into(),
            2 => "mma.sync.aligned.m16n8k16.row.col.s32.s8.u8.s32 $b32*4, $b32*2, $b32*1, $b32*4".into(),
            _ => "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 $f32*4, $b32*4, $b32*2, $f32*4".into(),
        };
        self.write_spelling(&spelling, "");
    }

    /// What a lane outside the mask gives is undefined, so a lane that would read one reads itself.
    fn shuffle(&mut self, class: Class, members: Register) -> Register {
        let (mode, operation, clamp) = self.pick(&[
            ("idx", "", 31),
            ("bfly", "xor.b32", 31),
            ("down", "add.s32", 31),
            ("up", "sub.s32", 0),
        ]);
        let (value, distance, lane) =
            (self.source(class), self.index(32), define!(self, B32, "mov.u32", "%laneid"));
        let from = match mode {
            "idx" => distance,
            _ => define!(self, B32, "{operation}", "{lane}, {distance}"),
        };
        let shifted = define!(self, B32, "shr.u32", "{members}, {from}");
        let bit = define!(self, B32, "and.b32", "{shifted}, 1");
        let is_member = define!(self, Pred, "setp.ne.u32", "{bit}, 0");
        let itself = if mode == "idx" { lane.to_string() } else { "0".into() };
        let distance = define!(self, B32, "selp.b32", "{distance}, {itself}, {is_member}");
        let result = self.target(class, false, &[]);
        emit!(self, "shfl.sync.{mode}.b32 {result}, {value}, {distance}, {clamp}, {members}");
        result
    }

    fn call(&mut self) {
        let Some(region) = self.region(Region::is_writable) else { return };
        let site = self.generic_site(region);
        if site.span < 4 {
            return;
        }
        let depth = self.index(3);
        let [first, second] = [(); 2].map(|()| format!("function{}", self.rng.u32(..self.callees)));
        if self.chance(65) {
            return self.write_call(&first, site.pointer, depth);
        }
        let [first, second] = [first, second].map(|name| define!(self, B64, "mov.u64", "{name}"));
        let condition = self.condition();
        let callee = define!(self, B64, "selp.b64", "{first}, {second}, {condition}");
        self.write_call(&callee.to_string(), site.pointer, depth);
    }

    /// Calls the function that is being written, in the lanes whose depth is not used up.
    pub fn recurse(&mut self, name: &str, pointer: Register, depth: Register) {
        let (end, is_done) = (self.label(), define!(self, Pred, "setp.eq.u32", "{depth}, 0"));
        emit!(self, "@{is_done} bra {end}");
        let depth = define!(self, B32, "sub.s32", "{depth}, 1");
        self.scope(|body| body.write_call(name, pointer, depth));
        self.line(&format!("{end}:"));
    }

    /// Calls a function by its name, or through a register.
    fn write_call(&mut self, callee: &str, pointer: Register, depth: Register) {
        let arguments = SIGNATURE.map(|class| self.source(class));
        let result = self.target(Class::B32, false, &[]);
        let (mut names, mut types) = (Vec::new(), Vec::new());
        self.line("    {");
        for (number, argument) in arguments.into_iter().chain([pointer, depth]).enumerate() {
            let bits = argument.class.bits();
            emit!(self, ".param .b{bits} argument{number}");
            emit!(self, "st.param.b{bits} [argument{number}], {argument}");
            names.push(format!("argument{number}"));
            types.push(format!(".param .b{bits} _"));
        }
        self.instruction(".param .b32 returned");
        let mut prototype = "";
        if callee.starts_with('%') {
            emit!(self, "prototype: .callprototype (.param .b32 _) _ ({})", types.join(", "));
            prototype = ", prototype";
        }
        emit!(self, "call (returned), {callee}, ({}){prototype}", names.join(", "));
        emit!(self, "ld.param.b32 {result}, [returned]");
        self.line("    }");
        self.wrote(&[result]);
    }
}
