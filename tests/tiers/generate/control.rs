//! Statements: straight runs, branches, loops, exits, calls, and the operations at which threads meet.

use std::mem;

use super::body::{Body, Convergence, Index, Register};
use super::memory::{Mode, Region};
use super::values::Class;

/// A function's parameters, before a generic pointer to 4 bytes that it may write.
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
        match self.rng.u8(..20) {
            0..5 if may_nest => self.branch(),
            5..9 if may_nest && self.counters.len() < 2 => self.repeat(),
            9..12 if may_nest && self.convergence.is_block => self.phase(),
            12 | 13 => self.collective(),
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
        let walk = self.region(|region| region.mode == Mode::ReadOnly && region.bytes >= 512);
        let walk = walk.filter(|_| self.chance(50)).map(|region| {
            let stride = self.pick(&[1, 2, (region.bytes / 256).min(32)]);
            let place = self.place(region, most * stride);
            let mut site = self.site(&place);
            let start = site.pointer;
            site.pointer = self.register(start.class);
            self.copy(site.pointer, start);
            self.sites.push(site.clone());
            (site.pointer, stride * site.span)
        });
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
        self.nested(if is_uniform { self.convergence } else { Convergence::default() });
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
        if self.chance(20) {
            let condition = self.condition();
            let count = define!(self, B32, "bar.red.popc.u32", "0, {condition}");
            self.wrote(&[count]);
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
        let result = match self.rng.u8(..5) {
            0 => define!(self, B32, "vote.sync.ballot.b32", "{predicate}, {members}"),
            1 => {
                let mode = self.pick(&["all", "any", "uni"]);
                define!(self, Pred, "vote.sync.{mode}.pred", "{predicate}, {members}")
            }
            _ => self.shuffle(class, members),
        };
        self.wrote(&[result]);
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
        let arguments = SIGNATURE.map(|class| self.source(class));
        let result = self.target(Class::B32, false, &[]);
        self.line("    {");
        for (number, argument) in arguments.into_iter().chain([site.pointer]).enumerate() {
            emit!(self, ".param .b{} argument{number}", argument.class.bits());
            emit!(self, "st.param.b{} [argument{number}], {argument}", argument.class.bits());
        }
        self.instruction(".param .b32 returned");
        let callee = self.rng.u32(..self.callees);
        emit!(
            self,
            "call (returned), function{callee}, (argument0, argument1, argument2, argument3, argument4)"
        );
        emit!(self, "ld.param.b32 {result}, [returned]");
        self.line("    }");
        self.wrote(&[result]);
    }
}
