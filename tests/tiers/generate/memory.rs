//! Writes loads, stores and texture fetches. A region's mode says who may touch what, which keeps a kernel free of races.

use super::body::{Body, Register};
use super::values::Class;

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Const,
    Param,
    Generic,
}

impl Space {
    pub fn suffix(self) -> &'static str {
        [".global", ".shared", ".local", ".const", ".param", ""][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    ReadOnly,
    /// The whole region is the thread's own.
    Private,
    /// The region is rows with a cell for each thread of the block, and a thread has cell `owner` of each.
    Cells {
        owner: Register,
        bytes: u32,
    },
    /// The region takes only this atomic operation, on cells of this class.
    Atomic(&'static str, Class),
}

/// An allocation, a variable, or a block's part of one. All its bytes are initialised.
#[derive(Clone, Copy)]
pub struct Region {
    pub space: Space,
    /// The region's address in its state space.
    pub base: Register,
    pub bytes: u32,
    /// What it held at first.
    pub content: Class,
    pub mode: Mode,
    /// Whether it gets another mode at barriers.
    pub has_phases: bool,
}

impl Region {
    pub fn is_readable(&self) -> bool {
        !matches!(self.mode, Mode::Atomic(..))
    }

    pub fn is_writable(&self) -> bool {
        matches!(self.mode, Mode::Private | Mode::Cells { .. })
    }
}

/// A thread may use `span` bytes at `index * span` plus each of the offsets.
pub struct Place {
    pub region: Region,
    pub index: Register,
    pub span: u32,
    pub offsets: Vec<i64>,
}

/// A thread may use `span` bytes at the pointer plus each of the offsets.
#[derive(Clone)]
pub struct Site {
    pub space: Space,
    pub pointer: Register,
    pub span: u32,
    pub offsets: Vec<i64>,
    pub content: Class,
    pub is_writable: bool,
}

impl Body {
    pub fn region(&mut self, suits: impl Fn(&Region) -> bool) -> Option<Region> {
        let regions: Vec<_> = self.regions.iter().copied().filter(suits).collect();
        self.rng.choice(regions)
    }

    /// Writes some accesses through one pointer.
    pub fn accesses(&mut self) {
        if self.style.has_texture && self.output.is_some() && self.chance(30) {
            return self.fetch();
        }
        let wants_store = self.chance(40);
        let suits = |region: &Region| if wants_store { region.is_writable() } else { region.is_readable() };
        let mut guard = if self.chance(self.style.guarded) { self.guard() } else { String::new() };
        let site = match (self.rng.u8(..10), self.region(suits), self.region(suits)) {
            (0..3, ..) | (_, None, _) | (_, _, None) if !self.sites.is_empty() => {
                self.sites[self.rng.usize(..self.sites.len())].clone()
            }
            (_, None, _) | (_, _, None) => return,
            (3, Some(first), Some(second)) => {
                let [first, second] = [first, second].map(|region| self.generic_site(region));
                let condition = self.condition();
                Site {
                    pointer: define!(
                        self,
                        B64,
                        "selp.b64",
                        "{}, {}, {condition}",
                        first.pointer,
                        second.pointer
                    ),
                    span: first.span.min(second.span),
                    is_writable: first.is_writable && second.is_writable,
                    ..first
                }
            }
            (4, Some(region), _) => {
                // Lanes that the guard leaves out get any index, so nothing must overwrite its predicate.
                let (mut place, condition) = (self.place(region, 0), self.condition());
                let condition = define!(self, Pred, "mov.pred", "{condition}");
                let wild = self.operand(Class::B32);
                place.index = define!(self, B32, "selp.b32", "{}, {wild}, {condition}", place.index);
                guard = format!("@{condition} ");
                self.site(&place)
            }
            (_, Some(region), _) => {
                let place = self.place(region, 0);
                let site = self.site(&place);
                self.sites.push(site.clone());
                site
            }
        };
        if site.span >= 16 && self.chance(15) {
            // The words of a row, as an unrolled loop has them.
            let (row, mut words) = (self.pick(&site.offsets), [0, 4, 8, 12]);
            self.rng.shuffle(&mut words);
            for word in words {
                let stores = self.chance(10) && site.is_writable;
                self.access(&site, row + word, 4, stores, &guard);
            }
        }
        for _ in 0..self.pick(&[1, 1, 2, 3, 5]) {
            let (offset, stores) = (self.pick(&site.offsets), self.chance(if wants_store { 70 } else { 10 }));
            let size = site.span.min(self.pick(&[16, 16, 16, 16, 16, 8, 4, 2, 1]));
            let offset = offset + i64::from(self.rng.u32(..site.span / size) * size);
            self.access(&site, offset, size, stores && site.is_writable, &guard);
            if self.chance(30) {
                self.arithmetic();
            }
        }
    }

    /// Chooses a place in a region, with `slack` more spans after it unless the region is in cells.
    pub fn place(&mut self, region: Region, slack: u32) -> Place {
        if let Mode::Cells { owner, bytes: span } = region.mode {
            let threads = self.style.threads();
            let rows = region.bytes / (threads * span);
            if self.chance(25) {
                let row = self.index(rows);
                let index = define!(self, B32, "mad.lo.s32", "{row}, {threads}, {owner}");
                return Place { region, index, span, offsets: vec![0] };
            }
            let offsets = (0..rows.min(4)).map(|row| (row * threads * span).into()).collect();
            return Place { region, index: owner, span, offsets };
        }
        let natural = region.content.bits() / 8;
        let span = self.pick(&[1, 2, 4, 8, 16, natural, natural, natural]);
        let spans = region.bytes / span - slack;
        let pitch = self.pick(&[1, 1, 2, 32, 65]);
        let last = self.rng.u32(..5).min(spans / 2 / pitch);
        let offsets = (0..=last).map(|step| (step * pitch * span).into()).collect();
        let index = match region.space == Space::Local && self.chance(50) {
            true => define!(self, B32, "mov.u32", "{}", self.rng.u32(..spans - last * pitch)),
            false => self.index(spans - last * pitch),
        };
        Place { region, index, span, offsets }
    }

    /// Works out a place's address in any of the ways that compilers do, and some that they might.
    pub fn site(&mut self, place: &Place) -> Site {
        let count = i64::from(place.region.bytes / place.span);
        // A shifted index stops just short of wrapping, or crosses where the other signedness would.
        let (is_signed, shift) = match self.rng.u8(..16) {
            0 => (false, (1 << 32) - count),
            1 => (false, (1 << 31) - self.rng.i64(0..40)),
            2 => (true, (1 << 31) - count),
            3 => (true, -(1 << 31)),
            4 => (true, -self.rng.i64(0..40)),
            _ => (self.chance(50), 0),
        };
        let is_generic = self.chance(25);
        let mut site = self.address(place, is_generic, is_signed, shift);
        if self.chance(25) {
            let (bias, pointer) =
                (self.pick(&site.offsets) + self.pick(&[0, 0, 4, 64, 4096, -24]), site.pointer);
            site.pointer = self.register(pointer.class);
            emit!(self, "add.s{} {}, {pointer}, {bias}", pointer.class.bits(), site.pointer);
            site.offsets.iter_mut().for_each(|offset| *offset -= bias);
        }
        site
    }

    /// Chooses a generic address in a region, with 0 as its only offset.
    pub fn generic_site(&mut self, region: Region) -> Site {
        let (place, is_signed) = (self.place(region, 0), self.chance(50));
        Site { offsets: vec![0], ..self.address(&place, true, is_signed, 0) }
    }

    /// `shift` is added to the index in 32 bits, and taken from the base in 64.
    pub fn address(&mut self, place: &Place, is_generic: bool, is_signed: bool, shift: i64) -> Site {
        let Place { region: Region { space, mut base, content, .. }, mut index, span, .. } = *place;
        let (sign, suffix) = (if is_signed { 's' } else { 'u' }, space.suffix());
        let is_short = !is_generic && matches!(space, Space::Shared | Space::Local | Space::Const);
        let converts_last = is_generic && shift == 0 && self.chance(50);
        if is_generic && !converts_last {
            base = define!(self, B64, "cvta{suffix}.u64", "{base}");
        }
        if shift != 0 {
            index = define!(self, B32, "add.s32", "{index}, {}", shift as i32);
            base = define!(self, B64, "add.s64", "{base}, {}", -shift * i64::from(span));
        }
        let mut pointer = match self.rng.u8(..6) {
            0..3 if is_short => {
                let base = define!(self, B32, "cvt.u32.u64", "{base}");
                let offset = define!(self, B32, "shl.b32", "{index}, {}", span.ilog2());
                define!(self, B32, "add.s32", "{base}, {offset}")
            }
            0 | 3 => {
                let wide = define!(self, B64, "cvt.{sign}64.{sign}32", "{index}");
                let offset = define!(self, B64, "shl.b64", "{wide}, {}", span.ilog2());
                define!(self, B64, "add.s64", "{offset}, {base}")
            }
            4 => define!(self, B64, "mad.wide.{sign}32", "{index}, {span}, {base}"),
            _ => {
                let offset = define!(self, B64, "mul.wide.{sign}32", "{index}, {span}");
                define!(self, B64, "add.s64", "{base}, {offset}")
            }
        };
        if converts_last {
            pointer = define!(self, B64, "cvta{suffix}.u64", "{pointer}");
        }
        if !is_generic && space != Space::Param && pointer.class == Class::B64 && self.chance(5) {
            pointer = define!(self, B64, "cvta{suffix}.u64", "{pointer}");
            pointer = define!(self, B64, "cvta.to{suffix}.u64", "{pointer}");
        }
        let (offsets, is_writable) = (place.offsets.clone(), place.region.is_writable());
        let space = if is_generic { Space::Generic } else { space };
        Site { space, pointer, span, offsets, content, is_writable }
    }

    /// One load or store of `size` bytes.
    pub fn access(&mut self, site: &Site, offset: i64, size: u32, stores: bool, guard: &str) {
        let natural = site.content.bits() / 8;
        let element = self.pick(&[natural, natural, natural, 8, 4, 4, 2, 1]).clamp(size.div_ceil(4), size);
        let (kind, class) = match element {
            _ if element == natural && site.content.is_float() && self.chance(85) => ("f", site.content),
            _ => {
                let classes = [Class::B16, Class::B32, Class::B64];
                let least = element.ilog2().max(1) as usize - 1;
                let class = if self.chance(70) { classes[least] } else { self.pick(&classes[least..]) };
                (self.pick(&["b", "u", "s", "s"]), class)
            }
        };
        let mut data = Vec::new();
        for _ in 0..size / element {
            data.push(if stores { self.source(class) } else { self.target(class, !guard.is_empty(), &data) });
        }
        let (vector, list) = match data[..] {
            [_] if stores && class.bits() == 8 * element => (String::new(), self.operand(class)),
            [only] => (String::new(), only.to_string()),
            _ => {
                let names: Vec<_> = data.iter().map(Register::to_string).collect();
                (format!(".v{}", data.len()), format!("{{{}}}", names.join(", ")))
            }
        };
        let may_be_volatile = matches!(site.space, Space::Global | Space::Shared);
        let volatile = if may_be_volatile && self.chance(self.style.rare) { ".volatile" } else { "" };
        let modifiers = format!("{volatile}{}{vector}.{kind}{}", site.space.suffix(), 8 * element);
        if stores {
            emit!(self, "{guard}st{modifiers} [{}+{offset}], {list}", site.pointer);
        } else {
            emit!(self, "{guard}ld{modifiers} {list}, [{}+{offset}]", site.pointer);
            self.wrote(&data);
        }
    }

    /// Fetches from the kernel's texture, mostly at coordinates that are inside it.
    pub fn fetch(&mut self) {
        let [x, y] = [(); 2].map(|()| {
            let (index, offset) = (self.index(64), self.source(Class::F32));
            let whole = define!(self, F32, "cvt.rn.f32.u32", "{index}");
            define!(self, F32, "add.rn.f32", "{whole}, {offset}")
        });
        let handle = define!(self, B64, "ld.param.u64", "[texture]");
        let guard = if self.chance(self.style.guarded) { self.guard() } else { String::new() };
        self.write_spelling(&format!("tex.2d.v4.f32.f32 $f32*4, [{handle}, {{{x}, {y}}}]"), &guard);
    }

    /// Gives the block's regions new modes. The whole block must be here, just after a barrier.
    pub fn change_modes(&mut self) {
        for number in 0..self.regions.len() {
            if self.regions[number].has_phases {
                self.regions[number].mode = match self.rng.u8(..10) {
                    0 => self.atomic_mode(),
                    1..4 => Mode::ReadOnly,
                    _ => Mode::Cells {
                        owner: self.permutation(),
                        bytes: self.pick(&[1, 2, 4, 4, 4, 8, 16, 32]),
                    },
                };
            }
        }
    }
}
